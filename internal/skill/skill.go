// Package skill reads folders of instructions for a model, each with a SKILL.md.
package skill

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	mainFile  = "SKILL.md"
	maxSkills = 200
	// These bound all skills together. Entries counts all that is looked at.
	maxEntries, maxBytes = 20_000, 64 << 20
)

// Skill is a folder, held in memory.
type Skill struct {
	// Name can name a folder. Description is one line.
	Name, Description string
	// Text is SKILL.md after its front matter.
	Text string
	// Files are the paths of the others in the folder.
	Files []string
	// Archive is the folder as a tarball.
	Archive []byte
}

// Read returns the skills in fsys, which is one or has them in folders at any depth. It
// never follows a link: one that stays in its skill is kept as a link.
func Read(fsys fs.FS) ([]Skill, error) {
	r := reader{fsys: fsys, folders: map[string]string{}}
	if err := r.search("."); err != nil {
		return nil, err
	} else if len(r.skills) == 0 {
		return nil, errors.New("no folder has a " + mainFile)
	}
	return r.skills, nil
}

type reader struct {
	fsys    fs.FS
	skills  []Skill
	folders map[string]string // by the name of their skill, in lower case
	entries int
	bytes   int64
}

// list leaves out what tools and systems strew in folders.
func (r *reader) list(folder string) ([]fs.DirEntry, error) {
	entries, err := fs.ReadDir(r.fsys, folder)
	if r.entries += len(entries); r.entries > maxEntries {
		return nil, fmt.Errorf("there are more than %d files and folders", maxEntries)
	}
	return slices.DeleteFunc(entries, func(e fs.DirEntry) bool {
		return slices.Contains([]string{".git", ".DS_Store", "__MACOSX", "__pycache__"}, e.Name())
	}), err
}

func (r *reader) search(folder string) error {
	entries, err := r.list(folder)
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), mainFile) }); i >= 0 {
		return r.add(folder, entries[i], entries)
	}
	for _, e := range entries {
		name := path.Join(folder, e.Name())
		if e.IsDir() && e.Name() != "node_modules" {
			err = r.search(name)
		} else if e.Type() == fs.ModeSymlink && r.exists(path.Join(name, mainFile)) {
			err = fmt.Errorf("%s is a link to a skill, and links are not followed: copy the folder", name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) exists(name string) bool {
	_, err := fs.Lstat(r.fsys, name)
	return err == nil
}

func (r *reader) add(folder string, main fs.DirEntry, entries []fs.DirEntry) error {
	name := path.Join(folder, main.Name())
	if len(r.skills) == maxSkills {
		return fmt.Errorf("there are more than %d skills", maxSkills)
	} else if !main.Type().IsRegular() {
		return fmt.Errorf("%s is not a regular file, and links are not followed", name)
	}
	file, err := r.fsys.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	s, err := parse(file, path.Base(folder))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	} else if other, taken := r.folders[strings.ToLower(s.Name)]; taken {
		return fmt.Errorf("%s and %s both have the skill %s", other, folder, s.Name)
	}
	var archive bytes.Buffer
	p := packer{reader: r, root: folder, tar: tar.NewWriter(&archive)}
	if err := p.pack("", entries); err != nil {
		return err
	}
	s.Files = slices.DeleteFunc(slices.Clone(p.files), func(file string) bool { return file == main.Name() })
	if !slices.Contains(s.Files, ".gitignore") { // a loaded skill is no change to the user's repository
		err = p.write(&tar.Header{Name: ".gitignore", Mode: 0o644}, []byte("*\n"))
	}
	err = errors.Join(err, p.tar.Close())
	s.Archive = archive.Bytes()
	r.skills, r.folders[strings.ToLower(s.Name)] = append(r.skills, s), folder
	return err
}

// packer archives one skill.
type packer struct {
	*reader
	root  string
	tar   *tar.Writer
	files []string
}

func (p *packer) pack(folder string, entries []fs.DirEntry) (err error) {
	for _, e := range entries {
		name := path.Join(folder, e.Name())
		switch e.Type() {
		case fs.ModeDir:
			err = p.folder(name)
		case fs.ModeSymlink:
			err = p.link(name)
		case 0:
			err = p.file(name)
		default:
			err = fmt.Errorf("%s is not a regular file", path.Join(p.root, name))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *packer) write(h *tar.Header, content []byte) error {
	if h.Size, h.ModTime = int64(len(content)), time.Now(); h.Typeflag != tar.TypeDir {
		p.files = append(p.files, h.Name)
	}
	if err := p.tar.WriteHeader(h); err != nil {
		return err
	}
	_, err := p.tar.Write(content)
	return err
}

func (p *packer) folder(name string) error {
	entries, err := p.list(path.Join(p.root, name))
	if err != nil {
		return err
	} else if err := p.write(&tar.Header{Typeflag: tar.TypeDir, Name: name + "/", Mode: 0o755}, nil); err != nil {
		return err
	}
	return p.pack(name, entries)
}

func (p *packer) link(name string) error {
	source := path.Join(p.root, name)
	target, err := fs.ReadLink(p.fsys, source)
	if err != nil {
		return err
	} else if path.IsAbs(target) || !fs.ValidPath(path.Join(path.Dir(name), target)) {
		return fmt.Errorf("%s is a link that leaves its skill's folder: copy what it points to", source)
	}
	return p.write(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: target, Mode: 0o777}, nil)
}

func (p *packer) file(name string) error {
	source := path.Join(p.root, name)
	f, err := p.fsys.Open(source)
	if err != nil {
		return err
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	content, err := io.ReadAll(io.LimitReader(f, maxBytes-p.bytes+1))
	if err != nil {
		return err
	} else if p.bytes += int64(len(content)); p.bytes > maxBytes {
		return fmt.Errorf("with %s the skills have more than the limit of %d MiB", source, maxBytes>>20)
	}
	h := &tar.Header{Name: name, Mode: 0o644}
	if info.Mode()&0o111 != 0 || bytes.HasPrefix(content, []byte("#!")) { // embed.FS and Windows keep no such bit
		h.Mode = 0o755
	}
	return p.write(h, content)
}
