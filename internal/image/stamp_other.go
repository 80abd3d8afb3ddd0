//go:build !linux

package image

import "io/fs"

func changeStamp(fs.FileInfo) string { return "" }
