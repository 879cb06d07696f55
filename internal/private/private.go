// Package private makes files and folders that only their owner can read. A trace holds the job's memory,
// so it is kept as a core file is.
package private

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

const fileMode, folderMode = 0o600, 0o700

// MakeFolder makes a folder unless it exists. Missing parents get the usual mode, since they hold other things too.
func MakeFolder(path string) error {
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(path)), 0o777); err != nil {
		return err
	}
	return os.MkdirAll(path, folderMode)
}

// Create is os.Create.
func Create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, fileMode)
}

// ReplaceFile lets a reader see only the old contents or the new, even if several write at once.
func ReplaceFile(path string, contents []byte) error {
	partial, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".*.partial")
	if err != nil {
		return err
	}
	_, err = partial.Write(contents)
	err = errors.Join(err, partial.Close())
	if err == nil {
		err = os.Rename(partial.Name(), path)
	}
	if err != nil {
		_ = os.Remove(partial.Name())
	}
	return err
}

// CopyFolder is os.CopyFS: it overwrites no file.
func CopyFolder(to, from string) error {
	return fs.WalkDir(os.DirFS(from), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return MakeFolder(filepath.Join(to, path))
		}
		return copyFile(filepath.Join(to, path), filepath.Join(from, path))
	})
}

func copyFile(to, from string) error {
	input, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = input.Close() }()
	output, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	_, err = io.Copy(output, input)
	return errors.Join(err, output.Close())
}
