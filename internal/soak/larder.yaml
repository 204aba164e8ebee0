# The gateways' file, as a template. Each reload changes a lifetime and a scope.
origin: ${ORIGIN_URL}
store: ${STORE_URL}
memory: ${MEMORY}
max_object: 512KiB
store_timeout: 500ms # so that a busy machine does not have the store skipped
origin_timeout: 1s
client_timeout: {{.Timeout}}
header_timeout: {{.Timeout}}
idle_timeout: 2s
rules:
  - {path: /generation, no_store: true, origin_headers: {X-Generation: "{{.Generation}}"}}
  - {path: /public/, scope: public, max_age: 1h, edge_max_age: 1h, stale_while_revalidate: 1h, stale_if_error: 1h}
  - {path: /user/, scope: user, max_age: 1h}
  - {path: /auto/, scope: auto, max_age: 2s, stale_if_error: 1m}
  - {path: /changing/, scope: {{.Scope}}, max_age: 1h}
  - {path: /unstored/, no_store: true}
  - {path: /template/, scope: public, max_age: 1h, esi: true}
  - {path: /streamed/, scope: public, max_age: {{.Generation}}0s}
  - {path: /endless/, scope: public, max_age: 1h, edge_max_age: 1h}
  - {path: /large/, scope: public, max_age: 1h}
  - {path: /huge/, scope: public, max_age: 1h}
graphql:
  schema: schema.graphql
  rules:
    - {field: item, max_age: 1h, tags: ["item:{id}"]}
webhooks:
  - path: /hook
    kind: github
    secret: {{.Secret}}
    events:
      push: {tags: ["{tags[]}"], reload: true}
edge:
  - {kind: varnish, url: "${CDN_URL}"}
