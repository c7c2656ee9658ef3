package controlplane

import (
	"flag"
	"io"

	"google.golang.org/grpc/grpclog"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

// SetLogOutput sends the logs of all Kubernetes components in this process to w. Only a message
// that ends the process still reaches standard error. Call it before Start.
func SetLogOutput(w io.Writer) {
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)
	utilruntime.Must(flags.Parse([]string{"-logtostderr=false", "-one_output", "-stderrthreshold=FATAL"}))
	klog.SetOutput(w)
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, w))
}
