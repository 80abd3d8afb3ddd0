// Drives an MCP server with the official client. It reads a plan as JSON from
// standard input, and prints the tools, the results and the questions it was asked.
//
// The plan has `url` and `key`, or `command` and `args`; `calls`; and, for a client
// with elicitation, the `replies` to give in turn.
import { json } from 'node:stream/consumers';
import { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';

const plan = await json(process.stdin);
const report = { results: [], questions: [], errors: [] };

const client = new Client({ name: 'test', version: '1' }, { capabilities: plan.replies ? { elicitation: {} } : {} });
if (plan.replies) {
  client.setRequestHandler(ElicitRequestSchema, ({ params }) => {
    report.questions.push(params);
    return plan.replies.shift();
  });
}
// Anything but MCP on the server's standard output ends up here.
client.onerror = (error) => report.errors.push(String(error));

await client.connect(
  plan.url
    ? new StreamableHTTPClientTransport(new URL(plan.url), { requestInit: { headers: { Authorization: `Bearer ${plan.key}` } } })
    : new StdioClientTransport({ command: plan.command, args: plan.args, env: process.env }),
);
report.tools = (await client.listTools()).tools;
for (const call of plan.calls) {
  report.results.push(await client.callTool(call));
}
console.log(JSON.stringify(report));
await client.close();
