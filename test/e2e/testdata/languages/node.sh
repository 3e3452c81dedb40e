echo '{"name": "hello-node", "version": "1.0.0", "bin": "main.js"}' >package.json
printf '#!/usr/bin/env node\nconsole.log("node", 6 * 7)\n' >main.js
npm install -g --offline . >&2
hello-node
