package pgstore

import "github.com/paddock-sandbox/paddock/script"

var _ script.Store = (*Store)(nil)
