import java.net.URI;
import java.util.List;
import javax.tools.JavaCompiler;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.ToolProvider;

/** Runs the JDK's own compiler for ever: Compile FOLDER_FOR_CLASSES. */
public class Compile {
    static String source() {
        StringBuilder text = new StringBuilder("import java.util.*; class Sample {");
        for (int i = 0; i < 60; i++) {
            text.append("List<String> f" + i + "(Map<String, List<Integer>> m) {")
                .append("List<String> r = new ArrayList<>();")
                .append("m.forEach((k, v) -> v.stream().map(x -> k + x).forEach(r::add));")
                .append("return r; }");
        }
        return text.append("}").toString();
    }

    public static void main(String[] arguments) {
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        JavaFileObject file =
            new SimpleJavaFileObject(URI.create("string:///Sample.java"), JavaFileObject.Kind.SOURCE) {
                @Override
                public CharSequence getCharContent(boolean ignoreErrors) {
                    return source();
                }
            };
        System.out.println("ready");
        while (true) {
            compiler.getTask(null, null, null, List.of("-d", arguments[0]), null, List.of(file)).call();
        }
    }
}
