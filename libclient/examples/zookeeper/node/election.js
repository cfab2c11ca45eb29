// Waits to lead, and leads until it is stopped. Its argument is the connect string, as in 127.0.0.1:2181.
import { connect, lock } from './recipe.js';

// The leader is whoever holds this lock, and it never lets go.
await lock(await connect(process.argv[2]), '/examples/node/leader');
console.log('leading');
