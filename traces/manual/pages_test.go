// Package manual_test holds the README and docs/ against the product. traces/production_test.go runs the recipes of
// docs/production.md, and traces/trace_files_test.go the query of docs/trace-format.md.
package manual_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/verbatim-hpc/verbatim/traces/internal/stack"
)

func TestMain(m *testing.M) { os.Exit(stack.Main(m)) }

func pages(t *testing.T) []string {
	return append(stack.Glob(t, stack.Path("docs/*.md")), stack.Path("README.md"))
}

// blocks returns a page's blocks of code in one language.
func blocks(t *testing.T, page, language string) (texts []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(stack.Read(t, page), -1) {
		texts = append(texts, match[1])
	}
	return texts
}

// shell runs a page's command. Its launchers have no flags, so the environment keeps them on this machine.
func shell(command, dir string) stack.Command {
	return stack.Command{Args: []string{"sh", "-c", command}, Dir: dir, Env: []string{
		"PATH=" + stack.Path("bin") + ":" + os.Getenv("PATH"), "HYDRA_IFACE=lo", "HYDRA_LAUNCHER=fork",
		"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_oob_tcp_if_include=lo",
		"OMPI_MCA_rmaps_base_oversubscribe=1"}}
}

// Counts, addresses, times and the last digits of a result differ from run to run. Those of one digit do not.
var varying = regexp.MustCompile(` *\d+s of|\d+ communication|\b(0x[0-9a-f]+|[0-9a-f]{2}|\d{2,})\b`)

// requireLike requires each line that a page shows of a command's output, in any order.
func requireLike(t *testing.T, result stack.Result, shown string) {
	t.Helper()
	masked := varying.ReplaceAllString(result.Stdout+result.Stderr, "N")
	for line := range strings.Lines(shown) {
		line = strings.TrimSpace(line)
		if line != "..." && !strings.Contains(masked, varying.ReplaceAllString(line, "N")) {
			t.Errorf("the page shows %q\n%s", line, result)
		}
	}
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	link, punctuation := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`), regexp.MustCompile(`[^\w -]`)
	for _, page := range append(pages(t), stack.Path("CHANGELOG.md")) {
		for _, match := range link.FindAllStringSubmatch(stack.Read(t, page), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			isAnchor := func(heading string) bool {
				title := strings.ToLower(strings.TrimLeft(heading, "# "))
				return strings.ReplaceAll(punctuation.ReplaceAllString(title, ""), " ", "-") == anchor
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.ContainsFunc(stack.After("#", stack.Read(t, target)), isAnchor) {
				t.Errorf("%s links to #%s, which %s lacks", page, anchor, target)
			}
		}
	}
}
