# A gateway with Redis as its shared store. See docs/install.md.
name: larder

services:
  larder:
    build: ..
    environment:
      LARDER_ORIGIN: ${LARDER_ORIGIN:?set it to the URL of the site or API to cache}
      LARDER_ADMIN_TOKEN: ${LARDER_ADMIN_TOKEN:?set it to a long random text}
      LARDER_ADMIN: ":8081"
      LARDER_STORE: redis://redis:6379
      LARDER_CONFIG: /etc/larder/larder.yaml
    volumes:
      - ./larder.yaml:/etc/larder/larder.yaml:ro
    ports:
      - "8080:8080"
      - "127.0.0.1:8081:8081" # the admin API has no TLS
    depends_on:
      redis: {condition: service_healthy}
    mem_limit: 512m
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s # longer than --drain-timeout
    restart: unless-stopped

  # It has no password, so it publishes no port. It is a cache, so it saves nothing.
  redis:
    image: redis:8-alpine
    command: [redis-server, --save, "", --maxmemory, 512mb, --maxmemory-policy, volatile-lru]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
    restart: unless-stopped
