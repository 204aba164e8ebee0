# A file to start from. With no rules, the origin's Cache-Control decides what is stored.
# Variables such as LARDER_ORIGIN beat it.

# origin: https://api.example.com
# listen: ":8080"
# memory: 256MiB

rules:
  # - {path: "/products/{id}", max_age: 1h, scope: public, tags: ["product:{id}"]}
  # - {path: /cart, max_age: 2m, scope: user}
