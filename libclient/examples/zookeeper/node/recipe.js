// ZooKeeper's lock recipe, which node-zookeeper-client does not have.
import { once } from 'node:events';
import { promisify } from 'node:util';
import zookeeper from 'node-zookeeper-client';

const call = (client, method, ...args) => promisify(client[method]).call(client, ...args);

function stop() {
  console.error('disconnected, so the lock may soon be another\'s');
  process.exit(1);
}

// The process exits if it loses the server. This client never notices a silent one, so a timer does that.
export async function connect(servers) {
  const client = zookeeper.createClient(servers, { sessionTimeout: 10_000 });
  client.connect();
  await once(client, 'connected');
  client.on('disconnected', stop);
  const third = client.getSessionTimeout() / 3;
  setInterval(() => {
    const silence = setTimeout(stop, third);
    client.exists('/', (error) => (error ? stop() : clearTimeout(silence)));
  }, third).unref();
  return client;
}

// The lowest of the sequential children holds the lock, and each watches the one before. Gives a function that unlocks.
export async function lock(client, path) {
  await call(client, 'mkdirp', path);
  const mine = await call(client, 'create', `${path}/place-`, zookeeper.CreateMode.EPHEMERAL_SEQUENTIAL);
  for (;;) {
    const places = (await call(client, 'getChildren', path)).map((name) => `${path}/${name}`);
    const before = places.filter((place) => place < mine).sort().pop();
    if (!before) return () => call(client, 'remove', mine);
    await new Promise((gone, failed) => {
      client.exists(before, gone, (error, stat) => (error ? failed(error) : stat || gone()));
    });
  }
}
