// Package app is the whole Evenkeel scheduler as a command, to which a build can add its own plugins:
//
//	func main() {
//		os.Exit(cli.Run(app.NewCommand(app.WithPlugin(mine.Name, mine.New))))
//	}
//
// Use it in place of kube-scheduler's own command. That one cannot give the plugins what keeps their
// promises through a failed bind, a change of leader or an older API server.
package app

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
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client and leader election metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // the build info metric
	"k8s.io/component-base/term"
	"k8s.io/component-base/version/verflag"
	"k8s.io/klog/v2"
	kubescheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/utils/clock"

	"evenkeel.dev/evenkeel/internal/scheduler/lease"
	"evenkeel.dev/evenkeel/internal/scheduler/startup"
	"evenkeel.dev/evenkeel/internal/version"
	"evenkeel.dev/evenkeel/pkg/plugins"
)

// An Option adds plugins to the registry. It is upstream's type, so upstream's options work too.
type Option = kubescheduler.Option

// WithPlugin registers a plugin of your own. A profile then enables it by its name.
func WithPlugin(name string, factory frameworkruntime.PluginFactory) Option {
	return kubescheduler.WithPlugin(name, factory)
}

// NewCommand returns the evenkeel-scheduler command, with the plugins that the options add. It
// installs Evenkeel's defaults for the whole process, as plugins.InstallDefaults does.
//
// It joins upstream's options, Setup and Run itself. Upstream's NewSchedulerCommand has no place to
// check the config and the API server's version before Setup, or to attach the plugins before Run.
func NewCommand(extra ...Option) *cobra.Command {
	plugins.InstallDefaults()
	opts, registrations := options.NewOptions(), append([]Option{plugins.Register}, extra...)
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
		RunE:              func(cmd *cobra.Command, _ []string) error { return run(cmd, opts, registrations) },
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
	addCleanupCommand(cmd)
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

func run(cmd *cobra.Command, opts *options.Options, registrations []Option) error {
	verflag.PrintAndExitIfRequested()
	gates := opts.ComponentGlobalsRegistry.FeatureGateFor(compatibility.DefaultKubeComponent)
	if err := logsapi.ValidateAndApply(opts.Logs, gates); err != nil {
		return err
	}
	cliflag.PrintFlags(cmd.Flags())
	cfg, err := checkConfig(opts, registrations)
	if err != nil {
		return err
	}

	ctx := server.SetupSignalContext()
	err = serve(ctx, opts, cfg.ClientConnection.Kubeconfig, registrations)
	if ctx.Err() != nil {
		// Without leader election, upstream's Run reports even a requested shutdown as an error.
		return nil
	}
	return err
}

func serve(ctx context.Context, opts *options.Options, kubeconfig string, registrations []Option) (err error) {
	emulation := newEmulation(opts)
	if !emulation.chosenByUser() && opts.WriteConfigTo == "" {
		if err := emulation.matchServer(ctx, opts.Master, kubeconfig); err != nil {
			return err
		}
	}
	if opts.InformerName, err = cache.NewInformerName("kube-scheduler"); err != nil {
		return err
	}
	completed, sched, err := kubescheduler.Setup(ctx, opts, registrations...)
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

	// A fault must not stop upstream's Run through its context: it would end the process with status 0.
	ended := make(chan error, 2)
	go func() { ended <- kubescheduler.Run(ctx, completed, sched) }()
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
