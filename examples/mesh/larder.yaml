# The gateway: larder serve --config larder.yaml
origin: ${SERVICE_URL:-http://127.0.0.1:4000}

# The service has the same store and name, so what it invalidates is gone here too.
store: ${STORE_URL:-redis://127.0.0.1:6379}
name: mesh
store_timeout: 1s # a wait for the store is cheaper than a call to this backend

rules:
  - {path: /hooks/, no_store: true} # a delivery is not a write to a URL that needs purging

graphql:
  schema: schema.graphql
  rules:
    - {field: storeConfig, scope: public, max_age: 1h, edge_max_age: 1h}
    - {field: product, scope: public, max_age: 1h, edge_max_age: 1h}
    - {field: customer, scope: user, max_age: 5m}
    - {field: addToCart, exempt: [Product]} # it returns the product, and has not changed it

edge_obeys_vary: true # Varnish does, unlike most CDNs
edge:
  - {kind: varnish, url: "${VARNISH_URL:-http://127.0.0.1:6081}"}
