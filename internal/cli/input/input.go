// Package input has the flags and arguments by which the commands name a cluster, a snapshot, a workload or a
// scheduler config. Without --config it finds the config of the Evenkeel that is installed.
package input

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/internal/version"
)

// KubeFlags are kubectl's flags for reaching a cluster.
type KubeFlags struct {
	*genericclioptions.ConfigFlags
	set *pflag.FlagSet
}

// AddKubeFlags gives cmd kubectl's flags.
func AddKubeFlags(cmd *cobra.Command) *KubeFlags {
	k := &KubeFlags{genericclioptions.NewConfigFlags(true), pflag.NewFlagSet("kubectl", pflag.ContinueOnError)}
	k.CacheDir = nil
	k.AddFlags(k.set)
	cmd.Flags().AddFlagSet(k.set)
	return k
}

// Given returns a flag that was given and chooses a cluster or a user, or "" if there is none.
func (k *KubeFlags) Given() (name string) {
	k.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "namespace" {
			name = "--" + flag.Name
		}
	})
	return name
}

// RESTConfig returns the client configuration that the flags choose. Without a kubeconfig it returns an
// error, where kubectl would try localhost:8080.
func (k *KubeFlags) RESTConfig() (*rest.Config, error) {
	cfg, err := k.ToRESTConfig()
	if err != nil && !clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if err != nil || k.fellBack(cfg) {
		return nil, errors.New("no cluster is configured: give --kubeconfig or --context, or a snapshot file")
	}
	cfg.UserAgent = "evenkeel/" + version.Get()
	return cfg, nil
}

// Client returns a client for the cluster that the flags choose.
func (k *KubeFlags) Client() (kubernetes.Interface, error) {
	cfg, err := k.RESTConfig()
	if err != nil {
		return nil, err
	}
	return kubernetes.NewForConfig(cfg)
}

// Reader returns a function that reads the cluster which the flags choose, and first tells show which that is.
func (k *KubeFlags) Reader(ctx context.Context, show func(string)) func(...snapshot.Kind) (*snapshot.Cluster, error) {
	return func(kinds ...snapshot.Kind) (*snapshot.Cluster, error) {
		cfg, err := k.RESTConfig()
		if err != nil {
			return nil, err
		}
		show("reading the cluster at " + cfg.Host)
		return snapshot.Read(ctx, cfg, kinds...)
	}
}

func (k *KubeFlags) fellBack(cfg *rest.Config) bool {
	if cfg.Host != clientcmd.ClusterDefaults.Server || *k.APIServer != "" {
		return false
	}
	raw, err := k.ToRawKubeConfigLoader().RawConfig()
	if err != nil {
		return true
	}
	for _, cluster := range raw.Clusters {
		if cluster.Server == cfg.Host {
			return false
		}
	}
	return true
}

// softMemoryLimit keeps the heap of the largest clusters, some 2 GiB, from doubling between collections.
const softMemoryLimit = 3500 << 20

// LimitMemory has garbage collected harder near softMemoryLimit, unless GOMEMLIMIT is set.
func LimitMemory() {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
}

// Source is the cluster that a command reads: a live one, or a snapshot of one.
type Source struct {
	Kube  *KubeFlags
	files []string
}

// AddSourceFlags gives cmd kubectl's flags, and -f for a snapshot.
func AddSourceFlags(cmd *cobra.Command) *Source {
	s := &Source{Kube: AddKubeFlags(cmd)}
	cmd.Flags().StringArrayVarP(&s.files, "filename", "f", nil, "read this snapshot file, folder or - instead of a cluster; may be repeated")
	return s
}

// Live reports whether the source is a running cluster.
func (s *Source) Live() bool { return len(s.files) == 0 }

// LiveFlags returns the flags that reach a running cluster, and nil for a snapshot.
func (s *Source) LiveFlags() *KubeFlags {
	if s.Live() {
		return s.Kube
	}
	return nil
}

// Namespace returns -n, else the namespace of a live cluster's context, else "default".
func (s *Source) Namespace() (string, error) {
	switch {
	case *s.Kube.Namespace != "":
		return *s.Kube.Namespace, nil
	case !s.Live():
		return metav1.NamespaceDefault, nil
	}
	namespace, _, err := s.Kube.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// Read returns the whole of a snapshot, or the given kinds of a live cluster.
func (s *Source) Read(cmd *cobra.Command, kinds ...snapshot.Kind) (*snapshot.Cluster, error) {
	LimitMemory()
	if !s.Live() {
		if flag := s.Kube.Given(); flag != "" {
			return nil, fmt.Errorf("%s is for a live cluster, and cannot go with -f", flag)
		}
		cluster, err := snapshot.Load(s.files, cmd.InOrStdin())
		if err != nil {
			return nil, err
		}
		for _, gap := range cluster.Gaps {
			cmd.PrintErrln("evenkeel:", output.Printable(gap))
		}
		return cluster, nil
	}
	cfg, err := s.Kube.RESTConfig()
	if err != nil {
		return nil, err
	}
	return snapshot.Read(cmd.Context(), cfg, kinds...)
}
