package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/tools/cache"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/cli/globalflag"
	"k8s.io/component-base/compatibility"
	"k8s.io/component-base/featuregate"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	"k8s.io/component-base/term"
	"k8s.io/component-base/version/verflag"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	intree "k8s.io/kubernetes/pkg/scheduler/framework/plugins"

	"evenkeel.dev/evenkeel/internal/version"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

// newCommand joins upstream's options, app.Setup and app.Run. app.NewSchedulerCommand does the same,
// but has no place to check the config before Setup contacts the API server, or to attach the
// plugins between Setup and Run.
func newCommand() *cobra.Command {
	opts := options.NewOptions()
	cmd := &cobra.Command{
		Use: "evenkeel-scheduler",
		Long: `Evenkeel is kube-scheduler with taint-aware spread, pod-density caps and least-harm preemption.

Without --config it schedules the pods that set "schedulerName: evenkeel". With one, every profile
gets Evenkeel's plugins. All of kube-scheduler's flags and config fields apply.`,
		Args: func(cmd *cobra.Command, args []string) error {
			// Templates leave empty arguments behind, and kube-scheduler accepts them.
			if strings.Join(args, "") != "" {
				return fmt.Errorf("%s takes flags only, not %q", cmd.Name(), args)
			}
			return nil
		},
		PersistentPreRunE: func(*cobra.Command, []string) error { return opts.ComponentGlobalsRegistry.Set() },
		RunE:              func(cmd *cobra.Command, _ []string) error { return run(cmd, opts) },
	}

	global := opts.Flags.FlagSet("global")
	verflag.AddFlags(global)
	globalflag.AddGlobalFlags(global, cmd.Name(), logs.SkipLoggingConfigurationFlags())
	for _, name := range opts.Flags.Order {
		cmd.Flags().AddFlagSet(opts.Flags.FlagSet(name))
	}
	showOurDefaults(cmd)
	columns, _, _ := term.TerminalSize(cmd.OutOrStdout())
	cliflag.SetUsageAndHelpFunc(cmd, *opts.Flags, columns)
	return cmd
}

// showOurDefaults corrects the help text. A flag that is not given has no effect of its own.
func showOurDefaults(cmd *cobra.Command) {
	cfg, err := plugins.LoadConfig(nil)
	if err != nil {
		return
	}
	for name, value := range map[string]string{
		"kube-api-qps":               fmt.Sprint(cfg.ClientConnection.QPS),
		"kube-api-burst":             fmt.Sprint(cfg.ClientConnection.Burst),
		"contention-profiling":       fmt.Sprint(cfg.EnableContentionProfiling),
		"leader-elect-resource-name": cfg.LeaderElection.ResourceName,
	} {
		cmd.Flags().Lookup(name).DefValue = value
	}
}

func run(cmd *cobra.Command, opts *options.Options) error {
	verflag.PrintAndExitIfRequested()
	gates := opts.ComponentGlobalsRegistry.FeatureGateFor(compatibility.DefaultKubeComponent)
	if err := logsapi.ValidateAndApply(opts.Logs, gates); err != nil {
		return err
	}
	cliflag.PrintFlags(cmd.Flags())
	if err := checkConfig(opts); err != nil {
		return err
	}

	var err error
	if opts.InformerName, err = cache.NewInformerName("kube-scheduler"); err != nil {
		return err
	}
	ctx := server.SetupSignalContext()
	completed, sched, err := app.Setup(ctx, opts, plugins.Register)
	if err != nil {
		return err
	}
	plugins.Attach(sched)
	if mutable, ok := gates.(featuregate.MutableFeatureGate); ok {
		mutable.AddMetrics()
	}
	opts.ComponentGlobalsRegistry.AddMetrics()

	klog.InfoS("Starting Evenkeel", "version", version.Get(), "profiles", profileNames(completed.ComponentConfig.Profiles),
		"lease", completed.ComponentConfig.LeaderElection.ResourceName)
	err = app.Run(ctx, completed, sched)
	if ctx.Err() != nil {
		// Without leader election, Run reports even a requested shutdown as an error.
		return nil
	}
	return err
}

// checkConfig reports every fault of the config file, and warns of settings that have no effect.
func checkConfig(opts *options.Options) error {
	if opts.ConfigFile == "" {
		return nil
	}
	// A pipe can be read only once. Setup reads it, and the plugins' factories then check their args.
	if info, err := os.Stat(opts.ConfigFile); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		return nil
	}
	data, err := os.ReadFile(opts.ConfigFile)
	if err != nil {
		return fmt.Errorf("reading --config: %w", err)
	}
	cfg, err := plugins.LoadConfig(data, opts.ApplyLeaderElectionTo)
	if err != nil {
		return fmt.Errorf("%s: %w", opts.ConfigFile, err)
	}

	known := intree.NewInTreeRegistry()
	if err := plugins.Register(known); err != nil {
		return err
	}
	for _, profile := range cfg.Profiles {
		for _, plugin := range profile.PluginConfig {
			if known[plugin.Name] == nil {
				klog.Warningf("%s: profile %q has args for %q, but there is no such plugin", opts.ConfigFile, profile.SchedulerName, plugin.Name)
			}
		}
	}
	if opts.Deprecated.Kubeconfig != "" && opts.Deprecated.Kubeconfig != cfg.ClientConnection.Kubeconfig {
		klog.Warningf("--kubeconfig is ignored beside --config; set clientConnection.kubeconfig in %s", opts.ConfigFile)
	}
	return nil
}

func profileNames(profiles []config.KubeSchedulerProfile) []string {
	names := make([]string, len(profiles))
	for i, profile := range profiles {
		names[i] = profile.SchedulerName
	}
	return names
}
