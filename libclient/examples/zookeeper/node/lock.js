// Works for a second under a lock. Its argument is the connect string, as in 127.0.0.1:2181.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect, lock } from './recipe.js';

const unlock = await lock(await connect(process.argv[2]), '/examples/node/lock');
console.log('working');
await sleep(1000);
console.log('done');
await unlock();
process.exit(0);
