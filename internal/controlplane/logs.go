package controlplane

import (
	"flag"
	"io"
	_ "unsafe" // for go:linkname

	"go.uber.org/zap"
	"google.golang.org/grpc/grpclog"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"
)

// etcdClientLogger is the logger of the API server's etcd clients. Upstream ties it to standard
// error at init and offers no way to change it, and it reports every cancelled request.
//
//go:linkname etcdClientLogger k8s.io/apiserver/pkg/storage/storagebackend/factory.etcd3ClientLogger
var etcdClientLogger *zap.Logger

// SetLogOutput sends the logs of all Kubernetes components in this process to w. Only a message
// that ends the process still reaches standard error. Call it before Start.
func SetLogOutput(w io.Writer) {
	flags := flag.NewFlagSet("klog", flag.ContinueOnError)
	klog.InitFlags(flags)
	utilruntime.Must(flags.Parse([]string{"-logtostderr=false", "-one_output", "-stderrthreshold=FATAL"}))
	klog.SetOutput(w)
	etcdClientLogger = zap.NewNop()
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, w))
}
