package manifest

import "github.com/paddock-sandbox/paddock/internal/buckets/objects"

// A kind is a type of entry.
type kind struct {
	file     bool             // it never is a folder
	provider objects.Provider // set for buckets
	fields   []field
	others   []string // its keys that are not plain text
}

// A field is a text that a kind takes.
type field struct {
	name string
	role role
	// into says where a bucket's field goes, if it goes there as it is.
	into func(*objects.Source) *string
}

type role int

const (
	optional role = iota
	required
	identity   // may be a reference
	credential // may be a reference, and is never kept otherwise
)

var (
	bucketField = field{"bucket", required, func(s *objects.Source) *string { return &s.Bucket }}
	regionField = field{"region", optional, func(s *objects.Source) *string { return &s.Region }}
	prefixField = field{name: "prefix"}
	mountKeys   = []string{"mount_path", "mount_strategy", "read_only", "anonymous"}
)

func account(s *objects.Source) *string  { return &s.Account }
func endpoint(s *objects.Source) *string { return &s.Endpoint }
func keyID(s *objects.Source) *string    { return &s.KeyID }
func secret(s *objects.Source) *string   { return &s.Secret }
func token(s *objects.Source) *string    { return &s.Token }

var kinds = map[string]kind{
	"file":       {file: true, others: []string{"content", "content_base64"}},
	"dir":        {others: []string{"children"}},
	"local_file": {file: true, fields: []field{{name: "src", role: required}}},
	"local_dir":  {fields: []field{{name: "src"}}},
	"git_repo": {others: []string{"depth"}, fields: []field{
		{name: "repo", role: required}, {name: "host"}, {name: "ref"}, {name: "subpath"},
		{name: "username", role: identity}, {name: "token", role: credential},
	}},
	"s3_mount": {provider: objects.S3, others: mountKeys, fields: []field{
		bucketField, prefixField, regionField, {"endpoint_url", optional, endpoint}, {name: "s3_provider"},
		{"access_key_id", identity, keyID}, {"secret_access_key", credential, secret}, {"session_token", credential, token},
	}},
	"r2_mount": {provider: objects.R2, others: mountKeys, fields: []field{
		bucketField, prefixField, {"account_id", required, account}, {"custom_domain", optional, endpoint},
		{"access_key_id", identity, keyID}, {"secret_access_key", credential, secret},
	}},
	"gcs_mount": {provider: objects.GCS, others: mountKeys, fields: []field{
		bucketField, prefixField, regionField, {"endpoint_url", optional, endpoint},
		{"access_id", identity, keyID}, {"secret_access_key", credential, secret}, {"access_token", credential, token},
		{"service_account_credentials", credential, func(s *objects.Source) *string { return &s.ServiceAccount }},
		{name: "service_account_file"},
	}},
	"azure_blob_mount": {provider: objects.Azure, others: mountKeys, fields: []field{
		{"container", required, bucketField.into}, prefixField, {"account", required, account}, {"endpoint", optional, endpoint},
		{"account_key", credential, secret}, {"sas_token", credential, token},
		{"identity_client_id", identity, func(s *objects.Source) *string { return &s.Identity }},
	}},
}
