import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.framework.recipes.leader.LeaderLatch;
import org.apache.curator.framework.recipes.leader.LeaderLatchListener;
import org.apache.curator.retry.RetryForever;

/** Stands for election until it is stopped. Its argument is the connect string, as in 127.0.0.1:2181. */
public final class Election {
  public static void main(String[] args) throws Exception {
    CuratorFramework client = CuratorFrameworkFactory.newClient(args[0], 10_000, 5_000, new RetryForever(100));
    client.start();

    LeaderLatch latch = new LeaderLatch(client, "/examples/java/leader");
    latch.addListener(new LeaderLatchListener() {
      @Override
      public void isLeader() {
        System.out.println("leading");
      }

      @Override
      public void notLeader() {
        System.out.println("no longer leading");
      }
    });
    latch.start();
    Thread.currentThread().join();
  }
}
