package capture

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/verbatim-hpc/verbatim/capture/internal/splice"
	"github.com/verbatim-hpc/verbatim/capture/internal/symbols"
	"github.com/verbatim-hpc/verbatim/internal/private"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Follower hands out the jobs in a folder slice by slice while they run, and tells their
// recorders what they may discard.
type Follower struct {
	dir      string
	resolver *symbols.Resolver
	cursors  map[string]*splice.Cursor // by the name of a job's first process
	ended    map[string]bool           // by the name of each process

	state following
}

// Slice is a part of a job, as a trace.
type Slice struct {
	Trace *schema.Trace // unless it is Whole, it has a temporary folder to itself
	Job   string        // names the job
	Final bool
	// Whole is set if it is all of the job so far, and so takes the place of earlier slices.
	Whole bool
	// Operations counts all that the job has made, and Repeated those of the slice that an earlier one had.
	Operations, Repeated int64
}

// Follow starts to follow a folder, which need not exist yet.
func Follow(dir string) *Follower {
	f := &Follower{
		dir: dir, resolver: symbols.NewResolver(), cursors: map[string]*splice.Cursor{}, ended: map[string]bool{},
		state: following{Processes: map[string]progress{}},
	}
	f.publish(nil)
	return f
}

// Close tells the recorders that nothing more will be checked.
func (f *Follower) Close() {
	_ = os.Remove(followerPath(f.dir))
	_ = os.Remove(filepath.Dir(followerPath(f.dir))) // only if it is empty
}

// publish fails in a folder that is not ours to write, and the recorders then keep everything.
func (f *Follower) publish(news map[string]progress) {
	maps.Copy(f.state.Processes, news)
	text, err := json.Marshal(f.state)
	if err == nil && private.MakeFolder(f.dir) == nil && private.MakeFolder(filepath.Dir(followerPath(f.dir))) == nil {
		_ = private.ReplaceFile(followerPath(f.dir), text)
	}
}

// Behind reports whether a journal has a chapter that no round has reached, so that a cap may soon discard calls
// unchecked.
func (f *Follower) Behind() bool {
	entries, _ := os.ReadDir(filepath.Join(f.dir, journalsFolder))
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		stem, isChapter := strings.CutSuffix(entry.Name(), ".chapter")
		start, _ := schema.ParseAmount(strings.TrimPrefix(filepath.Ext(stem), "."))
		return isChapter && start > f.state.Processes[strings.TrimSuffix(stem, filepath.Ext(stem))].Read
	})
}

// Round visits the next slice of each job, and reports whether all that have begun have ended. If it
// is to be the last round, each job is taken as far as it has got.
func (f *Follower) Round(last bool, visit func(Slice) error) (done bool, err error) {
	o := &opening{dir: f.dir, resolver: f.resolver}
	defer o.release()
	trace, err := o.open()
	// A capped journal can outrun its reader, and the next round then starts from what is left.
	mayComeLater := errors.Is(err, schema.ErrEmpty) || errors.Is(err, errDiscarded) || errors.Is(err, errElsewhere)
	if mayComeLater && !last {
		return false, nil
	} else if err != nil {
		return false, err
	}
	news := map[string]progress{}
	for name, position := range o.positions {
		news[name] = progress{Read: position}
	}
	done = true
	for i, job := range schema.Jobs(trace.Processes) {
		if f.ended[job[0].Name] {
			continue
		}
		lacksRanks := job[0].Rank < 0 || !hasAllRanks(job)
		isRunning := slices.ContainsFunc(job, o.mayGoOn) || lacksRanks && o.elsewhere > 0
		final := last || !isRunning
		done = done && final
		if !final && lacksRanks {
			continue
		}
		cursor, err := f.visitJob(o, fmt.Sprint(i), trace, job, final, visit)
		if err != nil {
			return false, err
		}
		for _, process := range job {
			news[process.Name], f.ended[process.Name] = progress{o.positions[process.Name], cursor.Needed[process.Name]}, final
		}
	}
	f.publish(news)
	return done, nil
}

const keptFolder = "findings"

// Keep moves a slice that is not Whole into the job's folder, where Open finds it, and returns its path.
func (f *Follower) Keep(slice Slice) (string, error) {
	number := len(keptSlices(f.dir)) + 1
	kept := filepath.Join(f.dir, keptFolder, fmt.Sprint(number))
	files, _ := filepath.Glob(filepath.Join(slice.Trace.Dir, "*", "*"))
	for _, path := range files {
		// Its processes must not pass for those of the job's own trace.
		name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		if err := os.Rename(path, filepath.Join(filepath.Dir(path), fmt.Sprintf("%s-finding%d%s", name, number, filepath.Ext(path)))); err != nil {
			return "", err
		}
	}
	if err := private.MakeFolder(filepath.Dir(kept)); err != nil {
		return "", err
	}
	if err := private.CopyFolder(kept+".partial", slice.Trace.Dir); err != nil {
		return "", errors.Join(err, os.RemoveAll(kept+".partial"))
	}
	return kept, os.Rename(kept+".partial", kept)
}

func keptSlices(dir string) (paths []string) {
	entries, _ := os.ReadDir(filepath.Join(dir, keptFolder))
	for _, entry := range entries {
		if entry.IsDir() && filepath.Ext(entry.Name()) == "" {
			paths = append(paths, filepath.Join(dir, keptFolder, entry.Name()))
		}
	}
	return paths
}

// mayGoOn allows for a process on another machine, whose locks may not show here.
func (o *opening) mayGoOn(process *schema.Process) bool {
	_, hasJournal := o.positions[process.Name]
	host, _ := os.Hostname()
	return hasJournal && (o.running[process.Name] || process.Host != host && strings.HasPrefix(process.Ending, endingMissing))
}

func hasAllRanks(job []*schema.Process) bool {
	selected, _ := schema.ParseRanges(job[0].Omissions.Ranks)
	wanted := 0
	for rank := range job[0].Size {
		if selected.Has(rank) {
			wanted++
		}
	}
	return len(job) >= wanted
}

func (f *Follower) visitJob(o *opening, folder string, trace *schema.Trace, job []*schema.Process, final bool, visit func(Slice) error) (*splice.Cursor, error) {
	slice := Slice{Job: job[0].Name, Final: final}
	cursor, begun := f.cursors[slice.Job]
	// Nothing of UCP or of kernels can be checked without the start, so none of it is given up.
	needsStart := slices.ContainsFunc(job, func(p *schema.Process) bool { return p.Uses(schema.LayerUCP) || p.Uses(schema.LayerDevice) })
	slice.Whole = !lacksStart(job) && (needsStart || final)
	if slice.Whole {
		delete(f.cursors, slice.Job)
		whole := *trace
		whole.Processes, slice.Trace = job, &whole
		return &splice.Cursor{}, visit(slice)
	}
	if !begun {
		cursor = &splice.Cursor{}
		f.cursors[slice.Job] = cursor
	}
	dir, err := o.folder(folder)
	if err == nil {
		err = splice.Write(dir, trace, job, cursor, final)
	}
	if err == nil {
		slice.Trace, err = schema.Open(dir)
	}
	if err != nil {
		return nil, err
	}
	slice.Operations, slice.Repeated = cursor.Operations, cursor.Repeated
	return cursor, visit(slice)
}
