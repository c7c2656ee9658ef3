package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/kubectl/pkg/cmd/annotate"
	"k8s.io/kubectl/pkg/cmd/auth"
	"k8s.io/kubectl/pkg/cmd/clusterinfo"
	"k8s.io/kubectl/pkg/cmd/create"
	kubectldelete "k8s.io/kubectl/pkg/cmd/delete"
	"k8s.io/kubectl/pkg/cmd/describe"
	"k8s.io/kubectl/pkg/cmd/drain"
	"k8s.io/kubectl/pkg/cmd/get"
	"k8s.io/kubectl/pkg/cmd/label"
	"k8s.io/kubectl/pkg/cmd/patch"
	"k8s.io/kubectl/pkg/cmd/replace"
	"k8s.io/kubectl/pkg/cmd/rollout"
	kubectlscale "k8s.io/kubectl/pkg/cmd/scale"
	kubectlset "k8s.io/kubectl/pkg/cmd/set"
	"k8s.io/kubectl/pkg/cmd/taint"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
)

// Under the name kubectl, the test binary is kubectl. A real shell can then run the audit's fixes,
// and no second program has to be linked.
func init() {
	if filepath.Base(os.Args[0]) != "kubectl" {
		return
	}
	flags := genericclioptions.NewConfigFlags(true)
	f, streams := cmdutil.NewFactory(flags), genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}
	root := &cobra.Command{Use: "kubectl", SilenceUsage: true}
	flags.AddFlags(root.PersistentFlags())
	root.AddCommand(clusterinfo.NewCmdClusterInfo(f, streams))
	root.AddCommand(
		create.NewCmdCreate(f, streams), kubectldelete.NewCmdDelete(f, streams), drain.NewCmdDrain(f, streams), drain.NewCmdUncordon(f, streams),
		get.NewCmdGet("kubectl", f, streams), label.NewCmdLabel(f, streams), patch.NewCmdPatch(f, streams), replace.NewCmdReplace(f, streams),
		rollout.NewCmdRollout("kubectl", f, streams), kubectlscale.NewCmdScale(f, streams),
		annotate.NewCmdAnnotate("kubectl", f, streams), taint.NewCmdTaint(f, streams),
		auth.NewCmdAuth(f, streams), describe.NewCmdDescribe("kubectl", f, streams), drain.NewCmdCordon(f, streams), kubectlset.NewCmdSet(f, streams),
	)
	if root.Execute() != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

// auditShell runs a script that has kubectl on its path, and returns its output.
func auditShell(t *testing.T, kubeconfig, script string) string {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	home := t.TempDir()
	require.NoError(t, os.Symlink(self, filepath.Join(home, "kubectl")))
	shell := exec.CommandContext(t.Context(), "sh", "-ec", script)
	shell.Env, shell.Stderr = []string{"PATH=" + home, "HOME=" + home, "TMPDIR=" + home, "KUBECONFIG=" + kubeconfig}, t.Output()
	output, err := shell.Output()
	require.NoError(t, err, "%s\n%s", script, output)
	return string(output)
}
