// Command manual rewrites the manual's tables of rules and of unchecked reasons, in the folder that it is given.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/verbatim-hpc/verbatim/analyze/internal/rules"
	"github.com/verbatim-hpc/verbatim/internal/op"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: manual FOLDER")
	}
	for name, rows := range tables() {
		path := filepath.Join(os.Args[1], name)
		page, err := withRows(path, rows)
		if err != nil {
			log.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(page), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}

// tables returns the rows of each page's first table.
func tables() map[string]string {
	var ruleRows, reasonRows strings.Builder
	for _, rule := range rules.All {
		fmt.Fprintf(&ruleRows, "| `%s` | %s |\n", rule.Name, rule.Doc)
	}
	for _, reason := range op.Reasons() {
		text := meanings[reason]
		if remedy := reason.Remedy(); remedy != "" {
			text += " " + strings.ToUpper(remedy[:1]) + flag.ReplaceAllString(remedy[1:], "`$0`") + "."
		}
		fmt.Fprintf(&reasonRows, "| %s | %s |\n", reason, strings.TrimSpace(text))
	}
	return map[string]string{"rules.md": ruleRows.String(), "unchecked.md": reasonRows.String()}
}

var (
	flag = regexp.MustCompile(`(check )?--[a-z-]+( none| full| FOLDER)?|VERBATIM_\w+|verbatim collect`)
	body = regexp.MustCompile(`\|---\|\n((?:\|.*\n)*)`)
)

// withRows returns a page with these rows in its first table.
func withRows(path, rows string) (string, error) {
	page, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	at := body.FindSubmatchIndex(page)
	if at == nil {
		return "", fmt.Errorf("%s has no table", path)
	}
	return string(page[:at[2]]) + rows + string(page[at[3]:]), nil
}
