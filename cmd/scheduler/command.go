package main

import (
	"context"
	"fmt"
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
	"k8s.io/utils/clock"

	"evenkeel.dev/evenkeel/internal/startup"
	"evenkeel.dev/evenkeel/internal/version"
	"evenkeel.dev/evenkeel/pkg/lease"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

// newCommand joins upstream's options, app.Setup and app.Run. app.NewSchedulerCommand does the same,
// but has no place to check the config and the API server's version before Setup, or to attach the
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
		PersistentPreRunE: func(*cobra.Command, []string) error { return newEmulation(opts).applyFlags() },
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
	cfg, err := checkConfig(opts)
	if err != nil {
		return err
	}

	ctx := server.SetupSignalContext()
	err = serve(ctx, opts, cfg.ClientConnection.Kubeconfig)
	if ctx.Err() != nil {
		// Without leader election, app.Run reports even a requested shutdown as an error.
		return nil
	}
	return err
}

func serve(ctx context.Context, opts *options.Options, kubeconfig string) (err error) {
	emulation := newEmulation(opts)
	if !emulation.chosenByUser() && opts.WriteConfigTo == "" {
		if err := emulation.matchServer(ctx, opts.Master, kubeconfig); err != nil {
			return err
		}
	}
	if opts.InformerName, err = cache.NewInformerName("kube-scheduler"); err != nil {
		return err
	}
	completed, sched, err := app.Setup(ctx, opts, plugins.Register)
	if err != nil {
		return err
	}
	plugins.Attach(sched)
	if err := lease.Fence(completed.LeaderElection, completed.Client); err != nil {
		return err
	}
	if gates, ok := opts.ComponentGlobalsRegistry.FeatureGateFor(compatibility.DefaultKubeComponent).(featuregate.MutableFeatureGate); ok {
		gates.AddMetrics()
	}
	opts.ComponentGlobalsRegistry.AddMetrics()

	kubernetes := emulation.versions().EmulationVersion().String()
	klog.InfoS("Starting Evenkeel", "version", version.Get(), "kubernetes", kubernetes,
		"profiles", profileNames(completed.ComponentConfig.Profiles), "lease", completed.ComponentConfig.LeaderElection.ResourceName)

	// A fault must not stop app.Run through its context: it would end the process with status 0.
	ended := make(chan error, 2)
	go func() { ended <- app.Run(ctx, completed, sched) }()
	go func() {
		err := startup.WatchCaches(ctx, completed.InformerFactory, completed.Client.Discovery().RESTClient(), clock.RealClock{})
		if err != nil {
			ended <- fmt.Errorf("%w, which a Kubernetes %s scheduler with these feature gates needs; "+
				"compare --emulated-version and --feature-gates with the API server's", err, kubernetes)
		}
	}()
	return <-ended
}

func profileNames(profiles []config.KubeSchedulerProfile) []string {
	names := make([]string, len(profiles))
	for i, profile := range profiles {
		names[i] = profile.SchedulerName
	}
	return names
}
