// Serves D1's REST API on loopback: node d1.mjs PORT
import { Miniflare, convertV4MiniflareOptions } from "miniflare";

const port = process.argv[2];
const miniflare = new Miniflare(
  convertV4MiniflareOptions({
    host: "127.0.0.1",
    port: Number(port),
    // Left on, these two would reach Cloudflare.
    cf: false,
    telemetry: { enabled: false },
    unsafeLocalExplorer: true,
    modules: true,
    compatibilityDate: "2026-01-01",
    script: "export default { fetch: () => new Response(null, { status: 404 }) }",
    d1Databases: ["DB"],
  }),
);
await miniflare.ready;
