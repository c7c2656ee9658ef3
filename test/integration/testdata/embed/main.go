// Command embed is Evenkeel with one more plugin, which keeps pods off the nodes labelled closed=true.
package main

import (
	"context"
	"os"

	v1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-base/cli"
	fwk "k8s.io/kube-scheduler/framework"

	"evenkeel.dev/evenkeel/pkg/app"
)

const name = "ClosedNodes"

type closedNodes struct{}

func (closedNodes) Name() string { return name }

func (closedNodes) Filter(_ context.Context, _ fwk.CycleState, _ *v1.Pod, node fwk.NodeInfo) *fwk.Status {
	if node.Node().Labels["closed"] == "true" {
		return fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "node(s) were closed")
	}
	return nil
}

func main() {
	factory := func(context.Context, runtime.Object, fwk.Handle) (fwk.Plugin, error) { return closedNodes{}, nil }
	os.Exit(cli.Run(app.NewCommand(app.WithPlugin(name, factory))))
}
