package input

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"

	"evenkeel.dev/evenkeel/internal/cli/output"
	"evenkeel.dev/evenkeel/internal/cli/snapshot"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

// Config is the scheduler config that a command judges by.
type Config struct {
	// Scheduler is as from plugins.LoadConfig, without the plugins that this program lacks.
	Scheduler *config.KubeSchedulerConfiguration
	// File is the KubeSchedulerConfiguration as text, and nil for the defaults. Of several installs it is the first one's.
	File []byte
	// Leases names the lease of each scheduler name that a further install serves.
	Leases map[string]string
	// Origin belongs in the command's output: in JSON under "config", and in text as its String.
	Origin Origin
}

// Origin says whose rules a Config holds.
type Origin struct {
	Source ConfigSource `json:"source"`
	// Names are the file, or the installs' ConfigMaps as configmap/NAMESPACE/NAME.
	Names []string `json:"names,omitempty"`
	// Summary says the same to a user, and for the defaults also why.
	Summary string `json:"summary"`
	// Warnings are sentences on how the real scheduler's rules may differ.
	Warnings []string `json:"warnings,omitempty"`
	// LeftOut names the enabled plugins that this program lacks. Warnings has them too.
	LeftOut []string `json:"leftOut,omitempty"`
}

// ConfigSource is where a Config came from.
type ConfigSource string

// The first three are the forms of a --config file.
const (
	FromFile      ConfigSource = "file"
	FromValues    ConfigSource = "values"
	FromConfigMap ConfigSource = "configmap"
	FromInstall   ConfigSource = "installed"
	FromDefaults  ConfigSource = "defaults"
)

// String returns whole lines for a terminal, and none for the zero Origin.
func (o Origin) String() string {
	if o.Source == "" {
		return ""
	}
	var text strings.Builder
	text.WriteString("Config: " + output.Printable(o.Summary) + ".\n")
	for _, warning := range o.Warnings {
		text.WriteString("  " + output.Printable(warning) + "\n")
	}
	return text.String()
}

// ConfigFlags choose the scheduler config of a command that reads a cluster.
type ConfigFlags struct {
	path     string
	defaults bool
	given    func() (*Config, error)
}

// AddConfigFlags gives cmd --config and --default-config.
func AddConfigFlags(cmd *cobra.Command) *ConfigFlags {
	f := &ConfigFlags{}
	// The file may be a pipe, which can be read only once.
	f.given = sync.OnceValues(f.read)
	cmd.Flags().StringVar(&f.path, "config", "", "a scheduler config, the chart's values or its ConfigMap (default: the installed scheduler's, else Evenkeel's defaults)")
	cmd.Flags().BoolVar(&f.defaults, "default-config", false, "judge by Evenkeel's defaults, and do not look for an installed scheduler")
	return f
}

// read returns nil if the flags leave the choice to the cluster.
func (f *ConfigFlags) read() (*Config, error) {
	switch {
	case f.path != "" && f.defaults:
		return nil, errors.New("--config and --default-config cannot go together")
	case f.path == "" && !f.defaults:
		return nil, nil
	}
	return LoadConfig(f.path)
}

// Check returns the fault of the flags or of the file, so that a command can fail before it reads a large cluster.
func (f *ConfigFlags) Check() error {
	_, err := f.given()
	return err
}

// Load returns the config that the flags name, or else that of the Evenkeel installed in cluster, or else the
// defaults. live reaches the cluster if it was read from its API server, and is otherwise nil. cluster is nil if
// there is none, as for steps that are only manifests.
func (f *ConfigFlags) Load(ctx context.Context, cluster *snapshot.Cluster, live *KubeFlags) (*Config, error) {
	if given, err := f.given(); given != nil || err != nil {
		return given, err
	}
	if cluster == nil {
		return LoadConfig("")
	}
	get := configMapsIn(cluster)
	if live != nil {
		client, err := live.Client()
		if err != nil {
			return nil, err
		}
		get = configMapsAt(ctx, client)
	}
	installed, err := installedConfig(cluster, get)
	return installed, errors.Join(err, ctx.Err())
}

// LoadConfig reads the file of a --config flag: a scheduler config, the chart's values, or manifests with the
// ConfigMap. Without a path it returns the defaults.
func LoadConfig(path string) (*Config, error) {
	if path == "" {
		return newConfig(nil, Origin{Source: FromDefaults, Summary: "Evenkeel's defaults"})
	}
	return readConfigFile(path)
}

// newConfig is the one place where the commands turn text into a config.
func newConfig(file []byte, origin Origin) (*Config, error) {
	scheduler, err := plugins.LoadConfig(file)
	if err != nil {
		return nil, err
	}
	cfg := &Config{Scheduler: scheduler, File: file, Origin: origin}
	if err := cfg.leaveOutUnknownPlugins(); err != nil {
		return nil, err
	}
	return cfg, nil
}
