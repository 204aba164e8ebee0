module github.com/larder-cache/larder/bench

go 1.26
