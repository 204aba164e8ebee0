package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"
)

// version is set by scripts/release and the Dockerfile. Other builds have the one that Go recorded.
var version string

type versionCommand struct {
	JSON bool `help:"Print it as JSON."`
}

func (c *versionCommand) Run() error {
	recorded := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		recorded = info.Main.Version
	}
	v := struct {
		Version string `json:"version"`
		Go      string `json:"go"`
		OS      string `json:"os"`
		Arch    string `json:"arch"`
	}{cmp.Or(version, recorded, "(devel)"), runtime.Version(), runtime.GOOS, runtime.GOARCH}
	return show(c.JSON, v, fmt.Sprintf("larder %s %s %s/%s", v.Version, v.Go, v.OS, v.Arch))
}
