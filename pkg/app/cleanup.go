package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	v1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/pager"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/utils/ptr"

	"evenkeel.dev/evenkeel/pkg/plugins/density"
	"evenkeel.dev/evenkeel/pkg/wellknown"
)

const (
	cleanupPoll = 500 * time.Millisecond
	// cleanupSettle lets a write that was already under way land, or a standby take a free lease.
	cleanupSettle = 3 * time.Second
	// cleanupRounds bounds a fight with a scheduler that the flags do not name.
	cleanupRounds = 4
	cleanupQPS    = 100
)

// cleanup removes the autoscaler signal from all nodes, once no scheduler can put it back.
type cleanup struct {
	client kubernetes.Interface
	out    io.Writer
	lease  types.NamespacedName
	// account is the scheduler's. It is empty if unknown.
	account types.NamespacedName
}

func addCleanupCommand(root *cobra.Command) {
	var (
		flags          cliflag.NamedFlagSets
		lease, account string
		timeout        time.Duration
		rules          = clientcmd.NewDefaultClientConfigLoadingRules()
	)
	cmd := &cobra.Command{
		Use:   "cleanup",
		Short: "Remove the autoscaler signal from all nodes",
		Long: `Remove the autoscaler signal from all nodes: Evenkeel's taint, and the annotations
karpenter.sh/do-not-disrupt and cluster-autoscaler.kubernetes.io/scale-down-disabled where Evenkeel
set them.

It first waits until the scheduler can no longer signal: until nobody holds its lease, or its
service account may not patch nodes.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			c := cleanup{out: cmd.OutOrStdout()}
			if c.lease, err = parseObjectName("lease", lease); err != nil {
				return err
			}
			if account != "" {
				if c.account, err = parseObjectName("service-account", account); err != nil {
					return err
				}
			}
			if timeout <= cleanupSettle {
				return fmt.Errorf("--timeout must be above %s, not %s", cleanupSettle, timeout)
			}
			if c.client, err = cleanupClient(rules); err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			return c.run(ctx)
		},
	}
	set := flags.FlagSet("cleanup")
	set.StringVar(&rules.ExplicitPath, "kubeconfig", "", "By default $KUBECONFIG, ~/.kube/config, or the pod's service account.")
	set.StringVar(&lease, "lease", metav1.NamespaceSystem+"/"+wellknown.SchedulerName, "The scheduler's lease, as NAMESPACE/NAME.")
	set.StringVar(&account, "service-account", "", "The scheduler's service account, as NAMESPACE/NAME. Without it, the lease must be free.")
	set.DurationVar(&timeout, "timeout", 4*time.Minute, "How long to try.")
	cmd.Flags().AddFlagSet(set)
	cliflag.SetUsageAndHelpFunc(cmd, flags, 0)

	root.AddCommand(cmd)
	root.CompletionOptions.DisableDefaultCmd = true
	root.Long += fmt.Sprintf("\n\n\"%s cleanup\" removes the autoscaler signal that a scheduler has left on nodes.", root.Name())
}

func parseObjectName(flag, value string) (types.NamespacedName, error) {
	namespace, name, _ := strings.Cut(value, "/")
	if namespace == "" || name == "" || strings.Contains(name, "/") {
		return types.NamespacedName{}, fmt.Errorf("--%s must be NAMESPACE/NAME, not %q", flag, value)
	}
	return types.NamespacedName{Namespace: namespace, Name: name}, nil
}

func cleanupClient(rules *clientcmd.ClientConfigLoadingRules) (kubernetes.Interface, error) {
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: give --kubeconfig, or set KUBECONFIG")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.QPS, config.Burst, config.ContentType = cleanupQPS, cleanupQPS, runtime.ContentTypeProtobuf
	return kubernetes.NewForConfig(config)
}

// run succeeds only when the nodes have been found clean a while after the scheduler was stopped.
func (c *cleanup) run(ctx context.Context) error {
	for round := range cleanupRounds {
		if round > 0 {
			if err := sleep(ctx, cleanupSettle); err != nil {
				return fmt.Errorf("checking that the signal stays off: %w", err)
			}
		}
		waited, err := c.waitForScheduler(ctx)
		if err != nil {
			return err
		}
		cleaned, err := c.sweep(ctx)
		if err != nil {
			return err
		}
		if round > 0 && !waited && cleaned == 0 {
			c.say("No node carries the autoscaler signal.")
			return nil
		}
	}
	return fmt.Errorf("the signal keeps coming back: a scheduler with a lease other than %s has signalAutoscaler on", c.lease)
}

func (c *cleanup) waitForScheduler(ctx context.Context) (waited bool, err error) {
	var last string
	for {
		holder, err := c.activeLeader(ctx)
		if err == nil && holder == "" {
			return last != "", nil
		}
		if err == nil {
			if holder != last {
				c.say("Waiting for %s, which holds the lease %s.", holder, c.lease)
			}
			last, err = holder, sleep(ctx, cleanupPoll)
		}
		// The client's rate limiter gives up just before the deadline, with an error of its own.
		if deadline, ok := ctx.Deadline(); err != nil && last != "" && ok && time.Until(deadline) < cleanupPoll {
			return true, fmt.Errorf("%s still holds the lease %s and could put the signal back: stop the scheduler first", last, c.lease)
		}
		if err != nil {
			return last != "", err
		}
	}
}

// activeLeader returns the lease's holder if it is alive and may patch nodes, and otherwise "".
func (c *cleanup) activeLeader(ctx context.Context) (string, error) {
	lease, err := c.client.CoordinationV1().Leases(c.lease.Namespace).Get(ctx, c.lease.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("reading the lease %s: %w", c.lease, err)
	}
	holder, term := ptr.Deref(lease.Spec.HolderIdentity, ""), time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second
	if holder == "" || lease.Spec.RenewTime == nil || time.Since(lease.Spec.RenewTime.Time) > term {
		return "", nil
	}
	if c.account.Name == "" {
		return holder, nil
	}
	review, err := c.client.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               serviceaccount.MakeUsername(c.account.Namespace, c.account.Name),
			Groups:             append(serviceaccount.MakeGroupNames(c.account.Namespace), user.AllAuthenticated),
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "patch", Resource: "nodes"},
		},
	}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("asking whether %s may patch nodes: %w", c.account, err)
	}
	if !review.Status.Allowed {
		return "", nil
	}
	return holder, nil
}

// sweep goes on past a node that it cannot clean, and reports the first few of those at the end.
func (c *cleanup) sweep(ctx context.Context) (cleaned int, err error) {
	const shown = 5
	var failures []error
	nodes := c.client.CoreV1().Nodes()
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return nodes.List(ctx, options)
	})
	pages.PageBufferSize = 0
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(object runtime.Object) error {
		node := object.(*v1.Node)
		removed, err := density.RemoveSignal(ctx, nodes, node)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", node.Name, err))
		} else if removed {
			cleaned++
			c.say("Removed the signal from node %s.", node.Name)
		}
		return nil
	})
	if err != nil {
		return cleaned, fmt.Errorf("going through the nodes: %w", err)
	}
	if n := len(failures); n > 0 {
		return cleaned, fmt.Errorf("the signal is still on %d node(s):\n%w", n, errors.Join(failures[:min(n, shown)]...))
	}
	return cleaned, nil
}

func (c *cleanup) say(format string, args ...any) {
	_, _ = fmt.Fprintf(c.out, format+"\n", args...) // The clean-up matters more than its log.
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
