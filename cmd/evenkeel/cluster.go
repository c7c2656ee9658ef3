package main

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"evenkeel.dev/evenkeel/internal/manifest"
	"evenkeel.dev/evenkeel/internal/snapshot"
	"evenkeel.dev/evenkeel/internal/version"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

// kubeFlags are kubectl's flags for reaching a cluster.
type kubeFlags struct {
	*genericclioptions.ConfigFlags
	set *pflag.FlagSet
}

func addKubeFlags(cmd *cobra.Command) *kubeFlags {
	k := &kubeFlags{genericclioptions.NewConfigFlags(true), pflag.NewFlagSet("kubectl", pflag.ContinueOnError)}
	k.CacheDir = nil
	k.AddFlags(k.set)
	cmd.Flags().AddFlagSet(k.set)
	return k
}

// given returns a flag that was given and chooses a cluster or a user, or "" if there is none.
func (k *kubeFlags) given() (name string) {
	k.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && flag.Name != "namespace" {
			name = "--" + flag.Name
		}
	})
	return name
}

// restConfig never falls back to localhost:8080, as kubectl does without a kubeconfig.
func (k *kubeFlags) restConfig() (*rest.Config, error) {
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

func (k *kubeFlags) fellBack(cfg *rest.Config) bool {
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

// source is the cluster that a command reads: a live one, or a snapshot of one.
type source struct {
	kube  *kubeFlags
	files []string
}

func addSourceFlags(cmd *cobra.Command) *source {
	s := &source{kube: addKubeFlags(cmd)}
	cmd.Flags().StringArrayVarP(&s.files, "filename", "f", nil, "read this snapshot file, folder or - instead of a cluster; may be repeated")
	return s
}

func (s *source) live() bool { return len(s.files) == 0 }

// namespace returns -n, else the namespace of a live cluster's context, else "default".
func (s *source) namespace() (string, error) {
	switch {
	case *s.kube.Namespace != "":
		return *s.kube.Namespace, nil
	case !s.live():
		return metav1.NamespaceDefault, nil
	}
	namespace, _, err := s.kube.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}

// read returns the whole of a snapshot, or the given kinds of a live cluster.
func (s *source) read(cmd *cobra.Command, kinds ...snapshot.Kind) (*snapshot.Cluster, error) {
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	if !s.live() {
		if flag := s.kube.given(); flag != "" {
			return nil, fmt.Errorf("%s is for a live cluster, and cannot go with -f", flag)
		}
		return snapshot.Load(s.files, cmd.InOrStdin())
	}
	cfg, err := s.kube.restConfig()
	if err != nil {
		return nil, err
	}
	return snapshot.Read(cmd.Context(), cfg, kinds...)
}

// loadConfig reads the scheduler config of a --config flag. Without a path it returns the defaults.
func loadConfig(path string) (*config.KubeSchedulerConfiguration, error) {
	if path == "" {
		return plugins.LoadConfig(nil)
	}
	data, err := manifest.ReadText(path)
	if err != nil {
		return nil, err
	}
	if len(data) == 0 {
		return nil, fmt.Errorf("%s: the file is empty; it should hold a KubeSchedulerConfiguration", path)
	}
	cfg, err := plugins.LoadConfig(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return cfg, nil
}
