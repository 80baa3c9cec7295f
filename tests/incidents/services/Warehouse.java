import com.sun.management.OperatingSystemMXBean;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.management.ManagementFactory;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Semaphore;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReadWriteLock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.concurrent.locks.StampedLock;
import java.util.stream.Stream;

/**
 * A service with a pool of workers: Warehouse PORT UPSTREAM_PORT PAUSE_MS. It speaks as those in C
 * do. It fills its heap until a full collection takes PAUSE_MS of CPU time.
 */
public class Warehouse {
    static final InetAddress LOOPBACK = InetAddress.getLoopbackAddress();
    static final Object SHELVES = new Object();
    static final Lock ORDERS = new ReentrantLock();
    static final ReadWriteLock STOCK = new ReentrantReadWriteLock();
    static final ReadWriteLock ROUTES = new StampedLock().asReadWriteLock();
    static final Object PALLETS = new Object();
    static final Lock DOCK = new ReentrantLock();
    static final CyclicBarrier BOTH_HOLD = new CyclicBarrier(2);
    static final Semaphore CONNECTIONS = new Semaphore(3);
    static final List<int[]> PARCELS = new ArrayList<>();
    static final ThreadLocal<Socket> UPSTREAM = new ThreadLocal<>();
    static int upstreamPort;

    static String ownTid() throws IOException {
        return Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName().toString();
    }

    static void countStock(PrintStream client, int milliseconds) throws Exception {
        client.println("started " + ownTid());
        Thread.sleep(milliseconds);
    }

    static void hold(Lock lock, PrintStream client, int milliseconds) throws Exception {
        lock.lock();
        countStock(client, milliseconds);
        lock.unlock();
    }

    static void findShelf() {
        synchronized (SHELVES) {
            PARCELS.size();
        }
    }

    static void lookUp(Lock lock) {
        lock.lock();
        lock.unlock();
    }

    static void runQuery() throws InterruptedException {
        CONNECTIONS.acquire();
        CONNECTIONS.release();
    }

    static BufferedReader readerOf(Socket socket) throws IOException {
        return new BufferedReader(new InputStreamReader(socket.getInputStream()));
    }

    /** Returns the upstream's tid. */
    static String askCarrier(int milliseconds) throws IOException {
        if (UPSTREAM.get() == null) {
            UPSTREAM.set(new Socket(LOOPBACK, upstreamPort));
        }
        UPSTREAM.get().getOutputStream().write((milliseconds + "\n").getBytes());
        return readerOf(UPSTREAM.get()).readLine();
    }

    /** This and loadPallet take two locks in opposite orders, until this one gives up. */
    static void packPallet(PrintStream client, int milliseconds) throws Exception {
        synchronized (PALLETS) {
            client.println("started " + ownTid());
            BOTH_HOLD.await();
            if (DOCK.tryLock(milliseconds, TimeUnit.MILLISECONDS)) {
                DOCK.unlock();
            }
        }
    }

    static void loadPallet(PrintStream client) throws Exception {
        DOCK.lock();
        client.println("started " + ownTid());
        BOTH_HOLD.await();
        synchronized (PALLETS) {
            DOCK.unlock();
        }
    }

    static void tidyHeap() {
        System.gc();
    }

    static String run(String command, int milliseconds, PrintStream client) throws Exception {
        switch (command) {
            case "reshelve" -> {
                synchronized (SHELVES) {
                    countStock(client, milliseconds);
                }
            }
            case "report" -> {
                CONNECTIONS.acquire();
                countStock(client, milliseconds);
                CONNECTIONS.release();
            }
            case "ship" -> {
                return askCarrier(milliseconds);
            }
            case "reorder" -> hold(ORDERS, client, milliseconds);
            case "restock" -> hold(STOCK.writeLock(), client, milliseconds);
            case "reroute" -> hold(ROUTES.writeLock(), client, milliseconds);
            case "shelf" -> findShelf();
            case "order" -> lookUp(ORDERS);
            case "stock" -> lookUp(STOCK.readLock());
            case "route" -> lookUp(ROUTES.readLock());
            case "query" -> runQuery();
            case "pack" -> packPallet(client, milliseconds);
            case "load" -> loadPallet(client);
            case "tidy" -> tidyHeap();
            default -> throw new IllegalArgumentException(command);
        }
        return "0";
    }

    static double now() {
        Instant now = Instant.now();
        return now.getEpochSecond() + now.getNano() / 1e9;
    }

    static String nextRequest(BufferedReader requests) throws IOException {
        return requests.readLine();
    }

    static Void serve(Socket socket) throws Exception {
        try (socket) {
            BufferedReader requests = readerOf(socket);
            PrintStream client = new PrintStream(socket.getOutputStream());
            for (String line; (line = nextRequest(requests)) != null; ) {
                String[] words = line.split(" ");
                double start = now();
                String result = run(words[0], Integer.parseInt(words[1]), client);
                double end = now();
                client.println(start + " " + end + " " + result);
            }
        }
        return null;
    }

    static void fillHeap(long pauseNanoseconds) {
        var system = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
        for (long took = 0; took < pauseNanoseconds; ) {
            Stream.generate(() -> new int[1]).limit(1_000_000).forEach(PARCELS::add);
            Collections.shuffle(PARCELS);
            System.gc();
            long before = system.getProcessCpuTime();
            System.gc();
            took = system.getProcessCpuTime() - before;
        }
    }

    public static void main(String[] arguments) throws Exception {
        upstreamPort = Integer.parseInt(arguments[1]);
        fillHeap(Long.parseLong(arguments[2]) * 1_000_000);

        ExecutorService workers = Executors.newFixedThreadPool(10);
        ServerSocket listener = new ServerSocket(Integer.parseInt(arguments[0]), 128, LOOPBACK);
        while (true) {
            Socket socket = listener.accept();
            workers.submit(() -> serve(socket));
        }
    }
}
