package org.apache.curator.test;

import java.io.File;
import java.io.IOException;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.locks.LockSupport;
import org.apache.zookeeper.server.quorum.QuorumPeerConfig;

/**
 * Hides Curator's class of this name, so that each server which a test starts is a Muster agent, with the settings that
 * ZooKeeper would have had. What would share a data directory, or a cluster, shares a namespace.
 */
public class ZooKeeperServerEmbeddedAdapter implements ZooKeeperMainFace {
  private ProcessBuilder command;
  private Process agent;
  private int port;

  @Override
  public void configure(QuorumConfigBuilder cluster, int index) throws Exception {
    port = cluster.getInstanceSpec(index).getPort();
    File directory = cluster.getInstanceSpec(index).getDataDirectory();
    // A test may delete the directory and use its name again, and then expects an empty server.
    File marker = new File(cluster.getInstanceSpec(0).getDataDirectory(), "namespace");
    marker.mkdirs();
    if (marker.list().length == 0) {
      new File(marker, "test-" + System.nanoTime()).mkdir();
    }
    directory.mkdirs();
    int tickMs = Integer.parseInt(cluster.buildConfigProperties(index).getProperty("tickTime"));
    command = new ProcessBuilder(System.getProperty("muster.agent"), "--db", System.getProperty("muster.db"), "--namespace",
        marker.list()[0], "--socket", new File(directory, "agent.sock").getPath(), "--zookeeper", Integer.toString(port),
        "--zookeeper-max-timeout", 20 * tickMs + "ms", "--zookeeper-container-delay",
        Integer.getInteger("znode.container.checkIntervalMs", 60_000) + "ms", "--log-level", "warning").inheritIO();
  }

  @Override
  public void start() {
    try {
      agent = command.start();
    } catch (IOException error) {
      throw new FailedServerStartException(error);
    }
    long deadline = System.nanoTime() + TimeUnit.MINUTES.toNanos(1);
    while (!serves()) {
      if (!agent.isAlive() || System.nanoTime() > deadline) {
        kill();
        throw new FailedServerStartException("the agent did not start");
      }
      LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(20));
    }
  }

  private boolean serves() {
    try (Socket socket = new Socket("127.0.0.1", port)) {
      socket.getOutputStream().write("isro".getBytes(StandardCharsets.US_ASCII));
      return new String(socket.getInputStream().readAllBytes(), StandardCharsets.US_ASCII).equals("rw");
    } catch (IOException refused) {
      return false;
    }
  }

  @Override
  public void kill() {
    agent.destroyForcibly().onExit().join();
  }

  @Override
  public void close() {
    agent.destroy();
    agent.onExit().join();
  }

  @Override
  public QuorumPeerConfig getConfig() {
    throw new UnsupportedOperationException("an agent has no quorum");
  }
}
