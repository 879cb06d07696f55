package rules

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// sources parses the files of some packages beside this one, without their tests or their comments.
func sources(t *testing.T, packages ...string) map[string]*ast.File {
	files := map[string]*ast.File{}
	for _, name := range packages {
		paths, err := filepath.Glob(filepath.Join("..", name, "*.go"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("package %s has no files: %v", name, err)
		}
		for _, path := range paths {
			if strings.HasSuffix(path, "_test.go") {
				continue
			}
			files[path], err = parser.ParseFile(token.NewFileSet(), path, nil, 0)
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	return files
}

// Comments may cite a standard, and so may a rule's row in the manual.
func TestOnlyTheLoweringNamesAnAPI(t *testing.T) {
	names := regexp.MustCompile(`(?i)(\b|_|layer)(mpi|shmem|ucp|ucx|nccl|rccl|cuda|hip|ofi)|(?-i:MPI|SHMEM|UCP)|^Layer$|internal/lower`)
	for path, file := range sources(t, "rules", "rma", "explain", "match", "sequence", "order", "shadow") {
		ast.Inspect(file, func(node ast.Node) bool {
			text := ""
			switch node := node.(type) {
			case *ast.CompositeLit:
				name, isNamed := node.Type.(*ast.Ident)
				return !isNamed || name.Name != "Rule"
			case *ast.Ident:
				text = node.Name
			case *ast.BasicLit:
				text = node.Value
			}
			if names.MatchString(text) {
				t.Errorf("%s has %s", path, text)
			}
			return true
		})
	}
}

func TestEachRulesFindingsAreMadeInItsOwnFile(t *testing.T) {
	fileOf := func(variable string) string {
		return strings.ToLower(regexp.MustCompile(`[A-Z]`).ReplaceAllString(variable, "_$0")) + ".go"
	}
	made := map[string]bool{}
	for path, file := range sources(t, "rules") {
		ast.Inspect(file, func(node ast.Node) bool {
			call, isSelector := node.(*ast.SelectorExpr)
			if !isSelector || !regexp.MustCompile(`^(accuse|blame|explainedBy)$`).MatchString(call.Sel.Name) {
				return true
			}
			if rule := call.X.(*ast.Ident).Name; filepath.Base(path) == fileOf(rule) {
				made[rule] = true
			} else if filepath.Base(path) != "rules.go" {
				t.Errorf("%s makes a finding of %s", path, rule)
			}
			return true
		})
	}
	if len(made) != len(All) {
		t.Errorf("%d rules are listed, and these make findings: %v", len(All), made)
	}
}

func TestTheManualHasTheTableOfRules(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/rules.md")
	if err != nil {
		t.Fatal(err)
	}
	table := "| Rule | Broken promise |\n|---|---|\n"
	for _, rule := range All {
		table += "| `" + rule.Name + "` | " + rule.Doc + " |\n"
	}
	if !strings.Contains(string(manual), table+"\n") {
		t.Errorf("docs/rules.md should have\n%s", table)
	}
}
