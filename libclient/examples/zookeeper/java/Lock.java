import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.locks.InterProcessMutex;
import org.apache.curator.retry.RetryForever;

/** Works for a second under a lock. Its argument is the connect string, as in 127.0.0.1:2181. */
public final class Lock {
  public static void main(String[] args) throws Exception {
    try (CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], 10_000, 5_000, new RetryForever(100))) {
      // Without a connection, the lock may soon be another's.
      client.getConnectionStateListenable().addListener((unused, state) -> {
        if (!state.isConnected()) {
          Runtime.getRuntime().halt(1);
        }
      });
      client.start();

      InterProcessMutex lock = new InterProcessMutex(client, "/examples/java/lock");
      lock.acquire();
      try {
        System.out.println("working");
        Thread.sleep(1000);
        System.out.println("done");
      } finally {
        lock.release();
      }
    }
  }
}
