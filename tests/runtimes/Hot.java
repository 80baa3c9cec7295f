/** Spins in one known method, and waits in another. Both are compiled by the time it is ready. */
public class Hot {
    static volatile long sink;

    static long spin(long rounds) {
        long sum = 0;
        for (long i = 0; i < rounds; i++) {
            sum = sum * 31 + i;
        }
        return sum;
    }

    static void doze(long milliseconds) throws InterruptedException {
        Thread.sleep(milliseconds);
    }

    public static void main(String[] arguments) throws InterruptedException {
        for (int i = 0; i < 2_000; i++) {
            sink += spin(1_000);
            doze(0);
        }
        System.out.println("ready");
        while (true) {
            sink += spin(20_000_000);
            doze(2);
        }
    }
}
