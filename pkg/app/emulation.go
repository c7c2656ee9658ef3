package app

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/component-base/compatibility"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/utils/clock"

	"evenkeel.dev/evenkeel/internal/scheduler/startup"
)

// emulation chooses --emulated-version for a user who has not. Under a newer version's feature
// gates than the API server's, the scheduler would wait for ever for APIs that are not there.
type emulation struct {
	registry compatibility.ComponentGlobalsRegistry
	flag     *pflag.Flag
}

func newEmulation(opts *options.Options) emulation {
	return emulation{opts.ComponentGlobalsRegistry, opts.Flags.FlagSet("feature gate").Lookup("emulated-version")}
}

func (e emulation) versions() compatibility.EffectiveVersion {
	return e.registry.EffectiveVersionFor(compatibility.DefaultKubeComponent)
}

// chosenByUser takes an empty value, as a template leaves it, for no choice.
func (e emulation) chosenByUser() bool {
	return len(e.flag.Value.(pflag.SliceValue).GetSlice()) > 0
}

// applyFlags applies the version and feature gate flags before the server's version is known. A gate
// that is locked now may be free in that version, so it fails only if no version accepts the flags.
func (e emulation) applyFlags() error {
	err := e.registry.Set()
	if err == nil || e.chosenByUser() {
		return err
	}
	for _, older := range startup.Emulable(e.versions().BinaryVersion())[1:] {
		if e.set(older) == nil {
			return nil
		}
	}
	return err
}

// set has the effect of --emulated-version. The user's feature gates still apply.
func (e emulation) set(v *version.Version) error {
	// The gates would warn of each one that the check of the config has read. Setup reads them anew.
	if gates, ok := e.registry.FeatureGateFor(compatibility.DefaultKubeComponent).(interface {
		SetEmulationVersionWithLogger(klog.Logger, *version.Version) error
	}); ok {
		if err := gates.SetEmulationVersionWithLogger(logr.Discard(), v); err != nil {
			return err
		}
	}
	slice := e.flag.Value.(pflag.SliceValue)
	if err := slice.Replace([]string{v.String()}); err != nil {
		return err
	}
	// The flag goes on showing what the user gave.
	return errors.Join(e.registry.Set(), slice.Replace(nil))
}

// matchServer waits for the API server, and emulates its version if that is older.
func (e emulation) matchServer(ctx context.Context, master, kubeconfig string) error {
	const advice = "if it is older than the scheduler, set --emulated-version"
	if readOnce(kubeconfig) {
		klog.Warningf("The kubeconfig can be read only once, so the API server is not asked for its version; %s", advice)
		return nil
	}
	config, err := clientcmd.BuildConfigFromFlags(master, kubeconfig)
	if err != nil {
		return err
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	server, err := startup.ServerVersion(ctx, client.RESTClient(), clock.RealClock{})
	if errors.Is(err, startup.ErrNoVersion) {
		klog.Warningf("Starting anyway, though %v; %s", err, advice)
		return nil
	}
	if err != nil {
		return err
	}

	binary := e.versions().BinaryVersion()
	match, err := startup.Match(binary, server)
	if err != nil {
		return err
	}
	switch {
	case server.GreaterThan(match.AddMinor(1)):
		klog.Warningf("The API server is Kubernetes %s and this scheduler %s. Kubernetes supports one minor version between them; upgrade Evenkeel", server, match)
	case match.Minor() < binary.Minor():
		klog.InfoS("The API server is older, so the scheduler emulates its version", "version", match.String())
	}
	if match.EqualTo(e.versions().EmulationVersion()) {
		return nil
	}
	if err := e.set(match); err != nil {
		return fmt.Errorf("--feature-gates does not suit the API server's Kubernetes %s: %w", server, err)
	}
	return nil
}
