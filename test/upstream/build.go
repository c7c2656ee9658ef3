package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"text/template"
)

const (
	module = "evenkeel.dev/evenkeel/"
	// sourceDir starts with an underscore, which hides it from ./... and from go mod tidy.
	sourceDir  = workDir + "/_src"
	testBinary = workDir + "/suites.test"
)

// imports is the whole of the change to upstream's source.
var imports = strings.NewReplacer(
	`"k8s.io/kubernetes/pkg/scheduler"`, `"`+module+`test/upstream/seam/scheduler"`,
	`"k8s.io/kubernetes/pkg/scheduler/framework/plugins/defaultpreemption"`, `"`+module+`test/upstream/seam/defaultpreemption"`,
	`"k8s.io/kubernetes/test/integration/framework"`, `"`+module+`test/upstream/seam/framework"`,
	`"k8s.io/kubernetes/test/integration/util"`, `"`+module+sourceDir+`/util"`,
	`"k8s.io/kubernetes/test/integration/scheduler"`, `"`+module+sourceDir+`/scheduler"`,
)

// entryPoint joins the suites in one binary, since each link of the API server is slow.
var entryPoint = template.Must(template.New("").Parse(`package suites

import (
	"testing"

	"k8s.io/kubernetes/test/integration/framework"

	"` + module + `test/upstream/seam/scheduler"
{{range $i, $suite := .}}	suite{{$i}} "` + module + sourceDir + `/scheduler/{{.Dir}}"
{{end}})

func TestMain(m *testing.M) { framework.EtcdMain(func() int { return scheduler.Main(m) }) }
{{range $i, $suite := .}}{{range .Tests}}
func {{.}}(t *testing.T) { suite{{$i}}.{{.}}(t) }
{{end}}{{end}}`))

// build makes the test binary from the Kubernetes module in the folder upstream, and lists each
// suite's tests. It returns the binary's hash.
//
// An overlay would not do: Go refuses one for the module cache, and a Kubernetes module in any other
// place is compiled all over again.
func build(ctx context.Context, upstream string, suites []suite) (hash string, err error) {
	if err := os.RemoveAll(sourceDir); err != nil {
		return "", err
	}
	root := filepath.Join(upstream, "test/integration")
	for _, dir := range []string{"util", "scheduler"} {
		if _, err := extract(root, dir, false); err != nil {
			return "", err
		}
	}
	for i := range suites {
		if suites[i].Tests, err = extract(root, "scheduler/"+suites[i].Dir, true); err != nil {
			return "", err
		}
	}
	var source bytes.Buffer
	if err := entryPoint.Execute(&source, suites); err != nil {
		return "", err
	}
	if err := os.WriteFile(filepath.Join(sourceDir, "suites_test.go"), source.Bytes(), 0o644); err != nil {
		return "", err
	}

	cmd := exec.CommandContext(ctx, "go", "test", "-vet=off", "-c", "-ldflags", "-s -w", "-o", testBinary, "./"+sourceDir)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("building upstream's tests against test/upstream/seam: %w", err)
	}
	binary, err := os.ReadFile(testBinary)
	return fmt.Sprintf("%x", sha256.Sum256(binary)), err
}

// extract writes a package to sourceDir with its imports redirected. Test files become ordinary
// ones, so that the entry point can import them. It returns the names of their tests.
func extract(root, dir string, withTests bool) (tests []string, err error) {
	files, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(filepath.Join(sourceDir, dir), 0o755); err != nil {
		return nil, err
	}
	for _, file := range files {
		name := file.Name()
		stem, isTest := strings.CutSuffix(name, "_test.go")
		if filepath.Ext(name) != ".go" || isTest && !withTests {
			continue
		}
		source, err := os.ReadFile(filepath.Join(root, dir, name))
		if err != nil {
			return nil, err
		}
		if isTest {
			found, err := testsIn(name, source)
			if err != nil {
				return nil, err
			}
			tests, name = append(tests, found...), stem+"_cases.go"
		}
		if err := os.WriteFile(filepath.Join(sourceDir, dir, name), []byte(imports.Replace(string(source))), 0o644); err != nil {
			return nil, err
		}
	}
	return tests, nil
}

func testsIn(name string, source []byte) ([]string, error) {
	file, err := parser.ParseFile(token.NewFileSet(), name, source, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	var tests []string
	for _, decl := range file.Decls {
		if f, ok := decl.(*ast.FuncDecl); ok && f.Recv == nil && strings.HasPrefix(f.Name.Name, "Test") && f.Name.Name != "TestMain" {
			tests = append(tests, f.Name.Name)
		}
	}
	return tests, nil
}
