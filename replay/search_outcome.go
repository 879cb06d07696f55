package replay

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/analyze"
	"github.com/verbatim-hpc/verbatim/internal/private"
	"github.com/verbatim-hpc/verbatim/replay/internal/calls"
	"github.com/verbatim-hpc/verbatim/replay/internal/subset"
	"github.com/verbatim-hpc/verbatim/schema"
)

// searchOutcome is the result of a search. It is saved in the trace's folder, so that Bundle need not search again. It
// is as untrusted as the trace, so it holds no code: the C file is regenerated from the subset.
type searchOutcome struct {
	Subset             subset.Subset
	Rounds             int
	Executed, Replayed rate
	IsCutShort         bool
	Launcher           []string // redacted
	// Code is the digest of the C file that was run. The rates are valid only for that exact code.
	Code string
}

func (k *shrinker) outcomeFolder() string {
	return filepath.Join(k.job.Trace.Dir, "shrunk", fmt.Sprint("finding-", k.finding.Number))
}

func digestOfCode(made *Reproducer) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(code(made.Text))))
}

// saveOutcome saves a search's result in the trace's folder. Errors are ignored, since they only cost another search.
func (k *shrinker) saveOutcome(c *candidate) {
	made, err := k.reproducer(c)
	if err != nil {
		return
	}
	text, err := json.MarshalIndent(searchOutcome{c.Subset, c.rounds, c.executed, c.replayed, c.hitTimeLimit, safeLauncher(k.Launcher), digestOfCode(made)}, "", " ")
	folder := k.outcomeFolder()
	if err != nil || isLink(filepath.Dir(folder)) {
		return
	}
	if err := recreateFolder(folder); err != nil {
		return
	}
	if c.evidence != nil && !k.mayLeakPrivateData(c.evidence.trace) {
		_ = private.CopyFolder(filepath.Join(folder, "replay"), c.evidence.trace.Dir)
	}
	_ = private.ReplaceFile(filepath.Join(folder, "subset.json"), text)
}

// isLink reports whether a path exists but is no real folder. Writing through a link could replace files outside the
// trace.
func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && !info.IsDir()
}

// loadOutcome returns the candidate that an earlier search saved, or nil if there is no valid one.
func (k *shrinker) loadOutcome() *candidate {
	var kept searchOutcome
	text, err := os.ReadFile(filepath.Join(k.outcomeFolder(), "subset.json"))
	if err != nil || json.Unmarshal(text, &kept) != nil || !k.isValid(kept.Subset) {
		return nil
	}
	c, err := k.prepare(kept.Subset)
	if err != nil {
		return nil
	}
	c.rounds = kept.Rounds
	c.executed = kept.Executed
	c.replayed = kept.Replayed
	c.hitTimeLimit = kept.IsCutShort
	if trace, err := schema.Open(filepath.Join(k.outcomeFolder(), "replay")); err == nil {
		evidence := &result{trace: trace, isKept: true}
		evidence.report, err = analyze.Check(trace)
		if err == nil && evidence.recurrence(k.finding) != nil {
			c.evidence, c.seen = evidence, evidence.recurrence(k.finding)
		}
	}
	if made, err := k.reproducer(c); err != nil || digestOfCode(made) != kept.Code {
		return nil
	}
	if !k.how.Run {
		k.Launcher = safeLauncher(kept.Launcher)
	}
	return c
}

// isValid reports whether a subset from an untrusted file is in range and sets only safe variables.
func (k *shrinker) isValid(c subset.Subset) bool {
	isWithin := func(items []int, size int) bool {
		return len(items) > 0 && slices.Equal(items, subset.SortedUnion(items)) && items[0] >= 0 && items[len(items)-1] < size
	}
	isUnsafe := func(variable string) bool {
		name, value, _ := strings.Cut(variable, "=")
		return !maySet(name, value)
	}
	isPossible := c.Cap >= 0 && c.Operands >= 0 && c.Operands <= calls.LastOperands
	return isPossible && isWithin(c.Roots, len(k.program.Ops)) && isWithin(c.Ranks, k.program.Size) && !slices.ContainsFunc(c.Variables, isUnsafe)
}

// resume tries the subset that an earlier search saved, and reports whether no further search is needed. The subset is
// run again, since the launcher may have changed.
func (k *shrinker) resume() bool {
	earlier := k.loadOutcome()
	if earlier == nil {
		return false
	}
	k.say("an earlier search ended with %s; trying that first", earlier)
	if earlier.rounds > 0 {
		k.replays = max(k.replays, earlier.replayed.runsToReproduce())
	}
	return k.try(earlier.Subset) && !earlier.hitTimeLimit && (k.best.fileShowsFault() || k.cannotBuild())
}

// recreateFolder replaces a folder with an empty, private one.
func recreateFolder(folder string) error {
	if err := os.RemoveAll(folder); err != nil {
		return err
	}
	if err := private.MakeFolder(filepath.Dir(folder)); err != nil {
		return err
	}
	return private.MakeFolder(folder)
}
