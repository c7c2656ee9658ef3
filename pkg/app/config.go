package app

import (
	"fmt"
	"os"
	"strings"

	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"

	"evenkeel.dev/evenkeel/internal/scheduler/pluginset"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

// checkConfig reports every fault of the config file and the flags, without waiting for the API
// server, and warns of settings that have no effect.
func checkConfig(opts *options.Options, registrations []Option) (*config.KubeSchedulerConfiguration, error) {
	cfg, err := loadConfig(opts, registrations)
	if err != nil {
		return nil, err
	}
	opts.ComponentConfig = cfg
	if err := utilerrors.NewAggregate(opts.Validate()); err != nil {
		return nil, err
	}
	if opts.ConfigFile == "" {
		opts.ApplyDeprecated()
	}
	return cfg, nil
}

func loadConfig(opts *options.Options, registrations []Option) (*config.KubeSchedulerConfiguration, error) {
	path := opts.ConfigFile
	if path == "" {
		return plugins.LoadConfig(nil)
	}
	data, err := os.ReadFile(path)
	if err == nil && readOnce(path) {
		opts.ConfigFile, err = replay(data)
	}
	if err != nil {
		return nil, fmt.Errorf("reading --config: %w", err)
	}
	cfg, err := plugins.LoadConfig(data, opts.ApplyLeaderElectionTo)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	known := intree.NewInTreeRegistry()
	for _, register := range registrations {
		if err := register(known); err != nil {
			return nil, err
		}
	}
	for i, profile := range cfg.Profiles {
		if unknown := pluginset.Unknown(profile.Plugins, known); len(unknown) > 0 {
			return nil, fmt.Errorf("%s: profiles[%d].plugins enables %s, and this build has no such plugin; correct or remove the name, or build the scheduler with that plugin",
				path, i, strings.Join(unknown, ", "))
		}
		for _, plugin := range profile.PluginConfig {
			if known[plugin.Name] == nil {
				klog.Warningf("%s: profile %q has args for %q, but there is no such plugin", path, profile.SchedulerName, plugin.Name)
			}
		}
	}
	if opts.Deprecated.Kubeconfig != "" && opts.Deprecated.Kubeconfig != cfg.ClientConnection.Kubeconfig {
		klog.Warningf("--kubeconfig is ignored beside --config; set clientConnection.kubeconfig in %s", path)
	}
	return cfg, nil
}

// readOnce reports whether reading a file uses it up.
func readOnce(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode()&os.ModeNamedPipe != 0
}

// replayed keeps the pipe of replay from being closed as garbage.
var replayed *os.File

// replay returns the path of a pipe that holds data. Upstream's Setup takes its config only from a path,
// and the file system may be read-only.
func replay(data []byte) (path string, err error) {
	var writer *os.File
	if replayed, writer, err = os.Pipe(); err != nil {
		return "", err
	}
	go func() {
		// With its reader kept open, a pipe cannot fail.
		_, _ = writer.Write(data)
		_ = writer.Close()
	}()
	return fmt.Sprintf("/dev/fd/%d", replayed.Fd()), nil
}
