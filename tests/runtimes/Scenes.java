import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.concurrent.locks.StampedLock;
import java.util.function.LongUnaryOperator;
import java.util.zip.Deflater;

/** Programs whose stacks are known: Scenes NAME. Each says "ready", and goes on for ever. */
public class Scenes {
    static volatile long sink;

    static long spin(long rounds) {
        long sum = 0;
        for (long i = 0; i < rounds; i++) {
            sum = sum * 31 + i;
        }
        return sum;
    }

    static long middle(LongUnaryOperator work) {
        return work.applyAsLong(20_000) + 1; // middle's call
    }

    static void nested() {
        while (true) {
            sink += middle(rounds -> spin(rounds));
        }
    }

    /** Native code calls this initializer, which calls native code. */
    static class Packer {
        static {
            pack();
        }

        static void pack() {
            byte[] input = new byte[1 << 20], output = new byte[1 << 20];
            new java.util.Random(1).nextBytes(input);
            while (true) {
                Deflater deflater = new Deflater();
                deflater.setInput(input);
                deflater.finish();
                deflater.deflate(output);
                deflater.end();
            }
        }
    }

    /** Each copy of this is loaded under the name GuestA or GuestB, run, and unloaded. */
    public static class GuestX implements Runnable {
        public void run() {
            long sum = 0;
            for (long end = System.nanoTime() + 20_000_000; System.nanoTime() < end; ) {
                for (int i = 0; i < 10_000; i++) {
                    sum = sum * 31 + i;
                }
            }
            if (sum == 1) {
                System.out.println();
            }
        }
    }

    static Runnable load(String name) throws Exception {
        try (InputStream in = Scenes.class.getResourceAsStream("Scenes$GuestX.class")) {
            byte[] bytes =
                new String(in.readAllBytes(), StandardCharsets.ISO_8859_1)
                    .replace("GuestX", name)
                    .getBytes(StandardCharsets.ISO_8859_1);
            Class<?> guest = new ClassLoader() {
                Class<?> define() {
                    return defineClass(null, bytes, 0, bytes.length);
                }
            }.define();
            return (Runnable) guest.getConstructor().newInstance();
        }
    }

    static void runA() throws Exception {
        load("GuestA").run();
    }

    static void runB() throws Exception {
        load("GuestB").run();
    }

    static void unloading() throws Exception {
        while (true) {
            runA();
            System.gc();
            runB();
            System.gc();
        }
    }

    static void doze(long milliseconds) {
        try {
            Thread.sleep(milliseconds);
        } catch (InterruptedException e) {
            throw new IllegalStateException(e);
        }
    }

    interface Guard {
        void around(Runnable section);
    }

    static Guard guardBy(Lock lock) {
        return section -> {
            lock.lock();
            section.run();
            lock.unlock();
        };
    }

    static void refresh() {
        doze(400);
    }

    static void checkout(Guard guard) {
        guard.around(() -> sink++);
    }

    /** One thread keeps taking the lock for long, and another then needs it. */
    static void contend(Guard holding, Guard waiting) {
        new Thread(() -> {
            while (true) {
                holding.around(Scenes::refresh);
                doze(100);
            }
        }, "holder").start();
        new Thread(() -> {
            while (true) {
                checkout(waiting);
                doze(30);
            }
        }, "waiter").start();
    }

    static void locks() {
        Object monitor = new Object();
        Guard synchronizing = section -> {
            synchronized (monitor) {
                section.run();
            }
        };
        Guard reentrant = guardBy(new ReentrantLock());
        ReentrantReadWriteLock shared = new ReentrantReadWriteLock();
        StampedLock stamped = new StampedLock();

        contend(synchronizing, synchronizing);
        contend(reentrant, reentrant);
        contend(guardBy(shared.writeLock()), guardBy(shared.readLock()));
        contend(guardBy(stamped.asWriteLock()), guardBy(stamped.asReadLock()));
    }

    static Object[] kept;

    static void collect() {
        System.gc();
    }

    /** Full collections of a heap that takes a while to trace. */
    static void collecting() {
        kept = new Object[2_000_000];
        java.util.Arrays.setAll(kept, i -> new int[1]);
        while (true) {
            collect();
            doze(300);
        }
    }

    /** Under the parallel collector, C2 leaves no safepoint in a loop that counts an int. */
    static long dawdle(int rounds) {
        long sum = 0;
        for (int i = 0; i < rounds; i++) {
            sum = sum * 31 + (sum >> 7) + i;
        }
        return sum;
    }

    static void late() {
        new Thread(() -> {
            for (int i = 0; ; i++) {
                sink += dawdle(i < 20_000 ? 1_000 : 500_000_000);
            }
        }, "latecomer").start();
        while (true) {
            collect();
            doze(100);
        }
    }

    static long descend(int depth, Runnable atBottom) {
        if (depth > 1) {
            return descend(depth - 1, atBottom) + 1;
        }
        atBottom.run();
        return 0;
    }

    /** Spins that many calls deep. Each time that it sleeps, a virtual thread leaves its carrier. */
    static void deep(int depth, boolean sleeps) {
        while (true) {
            descend(depth, () -> {
                for (int i = 0; i < 100; i++) {
                    sink += spin(20_000);
                }
                if (sleeps) {
                    doze(1);
                    sink += spin(2_000_000);
                }
            });
        }
    }

    static void virtual() throws Exception {
        Runnable task = () -> deep(20, true);
        Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, task);
        doze(Long.MAX_VALUE);
    }

    static void cross(String name, Guard first, Guard second) {
        new Thread(() -> first.around(() -> {
            doze(500);
            checkout(second);
        }), name).start();
    }

    /** Each holds a monitor or a lock, and wants the other's. */
    static void deadlock() {
        Object monitor = new Object();
        Guard synchronizing = section -> {
            synchronized (monitor) {
                section.run();
            }
        };
        Guard locking = guardBy(new ReentrantLock());

        cross("holder of the monitor", synchronizing, locking);
        cross("holder of the lock \u2116 1", locking, synchronizing);
        doze(Long.MAX_VALUE);
    }

    static void idle() throws Exception {
        Executors.newFixedThreadPool(2).submit(() -> {}).get();
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments[0].equals("idle")) {
            idle();
        }
        System.out.println("ready");
        switch (arguments[0]) {
            case "nested":
                nested();
                break;
            case "collecting":
                collecting();
                break;
            case "deep":
                deep(Integer.parseInt(arguments[1]), false);
                break;
            case "virtual":
                virtual();
                break;
            case "deadlock":
                deadlock();
                break;
            case "late":
                late();
                break;
            case "native":
                Class.forName("Scenes$Packer");
                break;
            case "unloading":
                unloading();
                break;
            case "locks":
                locks();
                break;
            default:
                doze(Long.MAX_VALUE);
        }
    }
}
