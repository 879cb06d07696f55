package schema

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/verbatim-hpc/verbatim/schema/internal/table"
)

const (
	maxManifestBytes = 16 << 20
	checksumKey      = "checksum"
)

// manifest is a process's JSON file. Parquet's own checksums leave out page headers and footers,
// where a flipped bit can change what is read, so each table has one for its whole file too.
type manifest struct {
	Process
	Tables   map[string]uint32 `json:"table_checksums,omitempty"` // by folder
	Checksum *uint32           `json:"checksum,omitempty"`

	dir      string
	verified sync.Map // the folders of the tables that verify has passed
}

func newChecksum() hash.Hash32 { return crc32.New(crc32.MakeTable(crc32.Castagnoli)) }

// checksumOf returns the checksum of a manifest's JSON. It ignores white space and the order of keys, which editors and
// version control may change.
func checksumOf(text []byte) (uint32, error) {
	var fields map[string]any
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&fields); err != nil {
		return 0, err
	}
	delete(fields, checksumKey)
	checksum := newChecksum()
	err := json.NewEncoder(checksum).Encode(fields)
	return checksum.Sum32(), err
}

func (m *manifest) write(output io.Writer) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	checksum, err := checksumOf(text)
	if err != nil {
		return err
	}
	m.Checksum = &checksum
	encoder := json.NewEncoder(output)
	encoder.SetIndent("", " ")
	return encoder.Encode(m)
}

func readManifests(dir string, names []string) ([]*manifest, error) {
	manifests, errs := make([]*manifest, len(names)), make([]error, len(names))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range names {
		group.Go(func() error {
			manifests[i], errs[i] = readManifest(dir, name)
			return nil
		})
	}
	return manifests, cmp.Or(group.Wait(), cmp.Or(errs...))
}

func readManifest(dir, name string) (*manifest, error) {
	path := manifestPath(dir, name)
	if info, err := os.Stat(path); err == nil && (info.Size() > maxManifestBytes || !info.Mode().IsRegular()) {
		return nil, damaged(path, fmt.Errorf("a manifest is a plain file of at most %d bytes", maxManifestBytes))
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	m := &manifest{dir: dir}
	err = json.Unmarshal(text, m)
	if m.FormatVersion > FormatVersion {
		return nil, fmt.Errorf("%s has format version %d, and this verbatim reads up to %d: use a newer verbatim",
			dir, m.FormatVersion, FormatVersion)
	}
	if err == nil {
		err = m.validate()
	}
	if err == nil && m.Checksum != nil {
		if checksum, _ := checksumOf(text); checksum != *m.Checksum {
			err = errChecksum
		}
	}
	if err != nil {
		return nil, damaged(path, err)
	}
	m.Name = name
	return m, nil
}

var errChecksum = errors.New("its checksum does not match")

// verify returns the path of one of the process's tables. It checks the table for damage the first time.
func (m *manifest) verify(folder string) (string, error) {
	path := tablePath(m.dir, folder, m.Name)
	if _, done := m.verified.Load(folder); done {
		return path, nil
	}
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		err = errors.New("it is not a plain file")
	}
	if want, known := m.Tables[folder]; err == nil && known {
		err = verifyChecksum(path, want)
	} else if err == nil {
		err = table.CheckPages(path)
	}
	if err != nil {
		return "", fmt.Errorf("%w; to check the other ranks, remove %s", damaged(path, err), manifestPath(m.dir, m.Name))
	}
	m.verified.Store(folder, true)
	return path, nil
}

// A trace has thousands of small files, so they share buffers.
var copyBuffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

func copyFile(to io.Writer, path string) error {
	file, err := table.OpenPlain(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	buffer := copyBuffers.Get().(*[256 << 10]byte)
	defer copyBuffers.Put(buffer)
	_, err = io.CopyBuffer(to, io.LimitReader(file, info.Size()), buffer[:])
	return err
}

func verifyChecksum(path string, want uint32) error {
	checksum := newChecksum()
	if err := copyFile(checksum, path); err != nil {
		return err
	}
	if checksum.Sum32() != want {
		return errChecksum
	}
	return nil
}
