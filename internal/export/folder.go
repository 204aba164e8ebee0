package export

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"
)

const tempPrefix = ".larder-tmp-"

// A folder replaces files atomically. Its root keeps every name, and every symbolic link, inside it.
type folder struct{ *os.Root }

func openFolder(dir string) (folder, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return folder{}, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return folder{}, err
	}
	f := folder{root}
	f.sweep()
	return f, nil
}

// sweep removes what a killed export has left. A recent file may belong to one that is running.
func (f folder) sweep() {
	names, _ := fs.Glob(f.FS(), tempPrefix+"*") // fails only for a bad pattern
	for _, name := range names {
		if info := f.previous(name); info != nil && time.Since(info.ModTime()) > time.Hour {
			_ = f.Remove(name) // the next export tries again
		}
	}
}

// previous returns nil unless there is a regular file of that name.
func (f folder) previous(name string) fs.FileInfo {
	if info, err := f.Lstat(name); err == nil && info.Mode().IsRegular() {
		return info
	}
	return nil
}

// replace gives a file its content, unless it has that already. After an error the file is as it was.
func (f folder) replace(name string, content io.Reader) (changed bool, err error) {
	// At the top, so that a page that fails makes no folders.
	tempName := tempPrefix + rand.Text()
	temp, err := f.OpenFile(tempName, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return false, err
	}
	defer func() {
		if !changed {
			temp.Close()
			_ = f.Remove(tempName) // or else a later sweep does
		}
	}()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(temp, hash), content)
	if err != nil {
		return false, fmt.Errorf("copying the body: %w", err)
	}
	if previous := f.previous(name); previous != nil {
		if previous.Size() == size && bytes.Equal(f.sum(name), hash.Sum(nil)) {
			return false, nil
		}
		_ = temp.Chmod(previous.Mode().Perm()) // some file systems have no modes
	}
	if err := temp.Sync(); err != nil {
		return false, err
	}
	// Windows does not rename a file that is open.
	if err := temp.Close(); err != nil {
		return false, err
	}
	if err := f.MkdirAll(path.Dir(name), 0o777); err != nil {
		return false, err
	}
	if info, err := f.Lstat(name); err == nil && info.IsDir() {
		return false, fmt.Errorf("%s is a folder, perhaps of an earlier export: remove it", name)
	}
	err = f.Rename(tempName, name)
	return err == nil, err
}

// sum returns nil for a file that cannot be read.
func (f folder) sum(name string) []byte {
	file, err := f.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	hash := sha256.New()
	if _, err := io.Copy(hash, file); err != nil {
		return nil
	}
	return hash.Sum(nil)
}
