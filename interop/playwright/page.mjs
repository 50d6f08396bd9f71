// A counter that lives only in the page's memory, so a reload or a new browser resets it.
import { createServer } from "node:http";

const page = `<!doctype html><title>Counter</title>
<button onclick="out.textContent = 'clicks: ' + ++clicks">Count</button>
<p id="out">clicks: 0</p><script>let clicks = 0</script>`;

createServer((request, response) => {
  console.log(request.url);
  response.writeHead(200, { "content-type": "text/html" }).end(page);
}).listen(8931, "127.0.0.1", () => console.log("listening"));
