// One agent run through an official exporter, set up by the OTEL_EXPORTER_OTLP_* variables.
//   node agent.js http|proto|grpc
import { ROOT_CONTEXT, trace } from "@opentelemetry/api";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor } from "@opentelemetry/sdk-trace-base";

const flavour = process.argv[2];
const { OTLPTraceExporter } = await import(`@opentelemetry/exporter-trace-otlp-${flavour}`);
const provider = new BasicTracerProvider({
  resource: resourceFromAttributes({ "service.name": `js-${flavour}` }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
const tracer = provider.getTracer("tests");

const agent = tracer.startSpan("invoke_agent desk", { attributes: { "gen_ai.operation.name": "invoke_agent" } });
for (const tool of ["get_quote", "book_room"]) {
  const attributes = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": tool,
    "gen_ai.tool.call.arguments": JSON.stringify({ room: "Zürich 🏔" }),
    "retry.count": 2,
  };
  const span = tracer.startSpan(`execute_tool ${tool}`, { attributes }, trace.setSpan(ROOT_CONTEXT, agent));
  await new Promise((resolve) => setTimeout(resolve, 5)); // JavaScript's start times are whole milliseconds
  span.end();
}
agent.end();
await provider.forceFlush(); // rejects if the export fails
await provider.shutdown();
