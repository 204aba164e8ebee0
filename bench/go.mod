module github.com/larder-cache/larder/bench

go 1.26.0

require (
	github.com/Yiling-J/theine-go v0.6.3
	github.com/go-redis/cache/v9 v9.0.0
	github.com/larder-cache/larder v0.0.0
	github.com/maypok86/otter/v2 v2.4.0
	github.com/viccon/sturdyc v1.1.5
)

require (
	github.com/cespare/xxhash/v2 v2.3.0 // indirect
	github.com/dgryski/go-rendezvous v0.0.0-20200823014737-9f7001d12a5f // indirect
	github.com/klauspost/compress v1.20.5 // indirect
	github.com/klauspost/cpuid/v2 v2.0.9 // indirect
	github.com/redis/go-redis/v9 v9.0.0-rc.4 // indirect
	github.com/vmihailenco/go-tinylfu v0.2.2 // indirect
	github.com/vmihailenco/msgpack/v5 v5.3.4 // indirect
	github.com/vmihailenco/tagparser/v2 v2.0.0 // indirect
	github.com/zeebo/xxh3 v1.0.2 // indirect
	golang.org/x/sync v0.8.0 // indirect
	golang.org/x/sys v0.8.0 // indirect
)

replace github.com/larder-cache/larder => ../
