// Java programs in which "client" is held up by "culprit". With "stays", the culprit never lets go.
// usage: java Stalls SCENE [stays]
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.ReentrantLock;

public class Stalls {
  static final Object monitor = new Object(), other = new Object();
  static final ReentrantLock lock = new ReentrantLock();
  static volatile long result;

  static void nap(long milliseconds) {
    try {
      Thread.sleep(milliseconds);
    } catch (InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  static void start(String name, Runnable step) {
    new Thread(() -> {
      while (true) {
        step.run();
        nap(3);
      }
    }, name).start();
  }

  static void withMonitor(long milliseconds) {
    synchronized (monitor) {
      if (milliseconds > 0) nap(milliseconds);
    }
  }

  static void withLock(long milliseconds) {
    lock.lock();
    if (milliseconds > 0) nap(milliseconds);
    lock.unlock();
  }

  static void withBoth(Object first, Object second) {
    synchronized (first) {
      nap(100);
      synchronized (second) {
        result++;
      }
    }
  }

  // Once this is compiled, a loop over an int has no safepoint in it, unless the collector needs one.
  static long countTo(int end) {
    long sum = result;
    for (int i = 0; i < end; i++) sum = sum * 31 + (sum >>> 7) + i;
    return sum;
  }

  static long countToSquareOf(int end) {
    long sum = result;
    for (int i = 0; i < end; i++) {
      for (int j = 0; j < end; j++) sum = sum * 31 + (sum >>> 7) + j;
    }
    return sum;
  }

  public static void main(String[] words) {
    long hold = words.length > 1 ? 1_000_000 : 50;
    switch (words[0]) {
      case "monitor" -> {
        start("culprit", () -> withMonitor(hold));
        start("client", () -> withMonitor(0));
      }
      case "lock" -> {
        start("culprit", () -> withLock(hold));
        start("client", () -> withLock(0));
      }
      case "deadlock" -> {
        start("culprit", () -> withBoth(monitor, other));
        start("client", () -> withBoth(other, monitor));
      }
      case "safepoint" -> {
        for (int i = 0; i < 100_000; i++) result = countTo(1000);
        for (int i = 0; i < 100_000; i++) result = countToSquareOf(30);
        Thread main = Thread.currentThread();
        start("culprit", () -> {
          // Nothing can be printed once that safepoint is asked for.
          if (words.length > 1 && main.isAlive()) return;
          nap(words.length > 1 ? 100 : 0);
          result = words.length > 1 ? countToSquareOf(1_000_000) : countTo(150_000_000);
        });
        start("client", () -> Thread.getAllStackTraces());
      }
      default -> {
        ExecutorService pool = Executors.newFixedThreadPool(4);
        start("producer", () -> {
          pool.submit(() -> nap(2));
          nap(30);
        });
      }
    }
    nap(300);
    System.out.println("ready");
  }
}
