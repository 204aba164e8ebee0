# The configuration of `larder demo`, which has filled in the addresses and the secret.
origin: {{.Shop}}
listen: {{.Listen}}
admin: {{.Admin}}
name: demo
drain_timeout: 2s

# The shop refuses more than 20 calls a second, after a burst of 200.
budget: {requests: 150, per: 10s, concurrency: 16}

rules:
  # One copy for everyone, which the webhook below invalidates.
  - path: GET /products/{id}
    scope: public
    max_age: 10m
    stale_while_revalidate: 1h
    stale_if_error: 24h
    not_found_max_age: 1m
    tags: ["product:{id}"]

  # No webhook covers the stock, so it is kept briefly and refreshed in the background.
  - path: GET /stock/{id}
    scope: public
    max_age: 5s
    stale_while_revalidate: 1m

  # One copy for each shopper.
  - path: /cart
    scope: user
    max_age: 2m

  # A deliberate mistake. The offers are the same for everyone, but each visit has a cookie of
  # its own, so this key is split too finely to hit. Without vary, nearly every request would.
  - path: GET /offers
    scope: public
    max_age: 1m
    vary: {cookies: [visit]}

  - {path: /checkout, no_store: true}

graphql:
  schema: schema.graphql
  rules:
    - {operation: storeConfig, max_age: 1h, scope: public}
    - {type: Product, max_age: 10m, scope: public}

webhooks:
  - path: /hooks/shop
    kind: standard
    secret: {{.Secret}}
    events:
      # The second tag is the one that GraphQL answers get for each product in them.
      price.changed: ["product:{data.id}", "Product:{data.id}"]
