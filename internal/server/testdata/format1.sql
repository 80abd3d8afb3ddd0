CREATE TABLE public.paddock_approvals (
    place bigint NOT NULL,
    id text NOT NULL,
    tenant text NOT NULL,
    subject text NOT NULL,
    alive bigint NOT NULL,
    automatic boolean NOT NULL,
    body bytea NOT NULL,
    verdict bytea,
    answered bigint,
    due bigint
);
ALTER TABLE public.paddock_approvals ALTER COLUMN place ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.paddock_approvals_place_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.paddock_audit (
    tenant text NOT NULL,
    seq bigint NOT NULL,
    recorded bigint NOT NULL,
    action text NOT NULL,
    key_id text NOT NULL,
    subject text NOT NULL,
    detail text NOT NULL
);
CREATE TABLE public.paddock_audit_heads (
    tenant text NOT NULL,
    action text NOT NULL,
    seq bigint NOT NULL
);
CREATE TABLE public.paddock_continuations (
    id text NOT NULL,
    number bigint NOT NULL,
    expires bigint NOT NULL,
    record bytea NOT NULL
);
CREATE TABLE public.paddock_deleted_sandboxes (
    id text NOT NULL,
    deleted bigint NOT NULL
);
CREATE TABLE public.paddock_keys (
    id text NOT NULL,
    hash text NOT NULL,
    tenant text NOT NULL,
    name text NOT NULL,
    role text NOT NULL,
    created bigint NOT NULL
);
CREATE TABLE public.paddock_logins (
    tenant text NOT NULL,
    name text NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.paddock_replicas (
    id text NOT NULL,
    address text NOT NULL,
    expires bigint NOT NULL
);
CREATE TABLE public.paddock_runs (
    id text NOT NULL,
    tenant text NOT NULL,
    waiting boolean NOT NULL,
    step bigint NOT NULL,
    expires bigint NOT NULL,
    body bytea NOT NULL
);
CREATE TABLE public.paddock_sandboxes (
    id text NOT NULL,
    tenant text NOT NULL,
    name text,
    idempotency_key text,
    created bigint NOT NULL,
    owner text NOT NULL,
    state text NOT NULL,
    expires bigint NOT NULL,
    detail bytea NOT NULL
);
CREATE TABLE public.paddock_schema (
    component text NOT NULL,
    version integer NOT NULL
);
CREATE TABLE public.paddock_seal (
    proof bytea NOT NULL
);
CREATE TABLE public.paddock_secrets (
    tenant text NOT NULL,
    name text NOT NULL,
    bounds text NOT NULL,
    sealed bytea NOT NULL,
    updated bigint NOT NULL
);
CREATE TABLE public.paddock_tasks (
    place bigint NOT NULL,
    id text NOT NULL,
    tenant text NOT NULL,
    name text,
    idempotency_key text,
    digest text NOT NULL,
    created bigint NOT NULL,
    holder text,
    status text NOT NULL,
    sandbox text NOT NULL,
    setup bytea NOT NULL,
    body bytea NOT NULL,
    network bytea
);
ALTER TABLE public.paddock_tasks ALTER COLUMN place ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.paddock_tasks_place_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.paddock_tenants (
    name text NOT NULL,
    quotas text NOT NULL
);
CREATE TABLE public.paddock_unrecorded (
    approval text NOT NULL,
    tenant text NOT NULL,
    due bigint NOT NULL,
    body bytea NOT NULL
);
INSERT INTO public.paddock_approvals OVERRIDING SYSTEM VALUE VALUES (1, 'c2de3eae4d2a2850ef61b5ce39323b49', 'default', '2edd0fb89eccacc3151d3bf628d98d58', 8105903735124, true, '\x01ae0027d04a80504d8c0e374f8333642a9c8b26c4f1954df40970de338287c5245a99f2d237d2d7e88f272bb4ef5496776743ad6dd05e10f7dc05cf612aad589f045647ebd4964aab9e11eaaf649c9d585e3c4e51033aa64d9cec7c4868636e2f6c7984bba9b14695061072479a50c2532dc86de2a564dd21c39cdcf93dd4076450e45f1177490884a46490581dd22f08b61290e18358d681e44f2afbc4db2630c1736ae27825274f277b15e6fdd0759a8f9926bdc29d2ab78f1eb0033d36292fc27a8a4d1c3f6f1c3dd75b9c9b25614a7bbb7d30c3390d24052b13362ae5039bd44307d5559ab5e3ef9367535efc77cc688ab9cbfd8ff6065e3741bebab5ed68434ee0a6f5798e480c31f02294e392ea295bedbbfa193cf4ebce7343cb6ecc6854b61c75ab1c8cc7e709350d43c17b4683dbeada173800a6ec2e76ec60efa1a2c30961488cbfeb80656191c296ba6fb010153b784cc760a9f53c85b04af3443b67061b1eb71d8f01c2ab14d8e1837df2f1aae54f', NULL, NULL, NULL);
INSERT INTO public.paddock_audit VALUES ('default', 1, 1798703734039, 'key.create', '', 'first', '{"role":"operator"}');
INSERT INTO public.paddock_audit VALUES ('default', 2, 1798703734064, 'tenant.quotas', 'first', '', '{"sandboxes":7}');
INSERT INTO public.paddock_audit VALUES ('default', 3, 1798703734078, 'key.create', 'first', '9cc3763242d3a0fb', '{"name":"worker","role":"agent"}');
INSERT INTO public.paddock_audit VALUES ('default', 4, 1798703734086, 'secret.set', 'first', 'TOKEN', '{"domains":["api.example"]}');
INSERT INTO public.paddock_audit VALUES ('default', 5, 1798703735007, 'sandbox.create', '9cc3763242d3a0fb', 'e49a0ac963f1aa19c772', '{"from":"","name":"kept","policy":{"allow":{"api.example":[{"transform":[{"headers":{"X-Token":"${secret:TOKEN}"}}]}]}}}');
INSERT INTO public.paddock_audit VALUES ('default', 6, 1798703735056, 'sandbox.stop', '9cc3763242d3a0fb', 'e49a0ac963f1aa19c772', '');
INSERT INTO public.paddock_audit VALUES ('default', 7, 1798703735104, 'sandbox.create', '9cc3763242d3a0fb', 'f24fadc228be922d300b', '{"from":"","name":"","policy":{"allow":["api.example:443","api.example:80"]}}');
INSERT INTO public.paddock_audit VALUES ('default', 8, 1798703735122, 'sandbox.pause', '9cc3763242d3a0fb', 'f24fadc228be922d300b', '');
INSERT INTO public.paddock_audit_heads VALUES ('default', 'key.create', 3);
INSERT INTO public.paddock_audit_heads VALUES ('default', 'tenant.quotas', 2);
INSERT INTO public.paddock_audit_heads VALUES ('default', 'secret.set', 4);
INSERT INTO public.paddock_audit_heads VALUES ('default', 'sandbox.create', 7);
INSERT INTO public.paddock_audit_heads VALUES ('default', 'sandbox.stop', 6);
INSERT INTO public.paddock_audit_heads VALUES ('default', 'sandbox.pause', 8);
INSERT INTO public.paddock_continuations VALUES ('3QU5CZYNQXGGDCFYARIAHKGOFX', 0, 8105903735, '\x01ae0027d0d8e502e6ba8656d3c92bb9373eee1adddb21adfc32fab2576f4356092f48d25dd69caf1bc507e194d83d253a58ae2f57e1a6e4971e34813eeac6186ae19cbafca5f28fdf6cc85ae6be479a88e19d4f15bc1ae22093223e3832a6427d14461019175e0a70b9668a51b0c643c175625720597af2be9d0fa090ae1cd903a5b54e758ca695399bef558c987f0280dfbdb61abc9f79457380644675978fdbc1b8476729d04282d7e05fd91a520428448d4cf81ca7afa5d4c6c5c8d69b9b0f26b8348f24933f5aa23f668301f15351c575f1a6851e48b012b544b4b95c579e7d91a79bbb8f619444ded1284a7697f1479bdb9fff2d31a56165f0fad4e8f4014255e3385c220abc0da35772d3e116d208b42ab181ccf8f3d12d42087832f9dd61521cabcc407f03d2f987f4496bed339b7426dcd7fe87ced67b0d52771e32c8a4c53fb3');
INSERT INTO public.paddock_keys VALUES ('first', '2e1ca1b41fc4accce5ae4f461fbd473e72c3da44fadec668d86139da8d1f431b', 'default', 'first', 'operator', 1798703734036);
INSERT INTO public.paddock_keys VALUES ('9cc3763242d3a0fb', 'a635aa1f34d0fa6f8f31da0e0652cc5949d259547e6f43ec0fe40e541c4b03e5', 'default', 'worker', 'agent', 1798703734075);
INSERT INTO public.paddock_runs VALUES ('2edd0fb89eccacc3151d3bf628d98d58', 'default', true, 1, 8105903735124, '\x01ae0027d0351d018d80c50d03b1b0baecd2a06d0e170db591a64d7c3415d686baaee7fcb5ab91eccd0aecb4f7da2fe172789908315c2ec27e63edae994a952235cf66e36c01dd57c6c9e5be1378ed72ff2a642bb5e5fac4a934bb4030c0622f531c9e474043a2241cd3796c346242525180736d15eaab8c164b15892f1eb1695771d705b764bdd5c7c02b505b11b7f318098a2be8b558f56ed43a1e1266929c84d15f44fee6a14619e6a41751d137d9ff78a59fac867e91e86a03ae9400dddbca6aa412c1f8991d11f1e4a67bc8908b6c4bfdc67a54c76f7d6d521963ac95315fbf8aeda71d302880a177e183e2e278609e2d9e7f28fbfb87f3a4d2d65299a36e04e622cbe098516eccd490de2558851d55a602e9b94bb3ac8b9055d49c603f16261886fd5156cec1d6f0345dfe316217ebe5d5f23d9b9db5c6c81ba97dd890e1688f3770c8a2fb96c5bd62972938a44f4c1a23d79cd24da5436524b585fe176aef6d261a3aa5193d036a0b05f9f4f20dddd9161047d5cb19b0b801fad132ed983f09f1fdde551202494651373ea8767acdcaef23bf878a399eff4fcc85966c6381f60cc15f120aed886f81b8dc1f4d3bedee25651c7e95b671d9313923f750d5f8e78fadeedd66f33bc54e4228ddd0b8594638285910c4bee62ece308b417261a5ad9047999b5e277202a1d88a9d94677994cea7dac0342d146dffdfb0a0be6dce8fa266ab35268c52f39418f7d3b41920037c48750501398326dd4ad49f2eeb498f26b98e0eb5937bc5ee7a41baafc51d7157fa8c4e1ac38b0ce89363756bef6103a39a8825e9d4619f400cf08706cbac2d17fc9c33c2bc27c208eb286f0727cb91723d3b92e7f040866974db43f660950be71211b5add49d2d134f938876590858fed39050fae28622474e035b902a16b50f8d52954cc79d972fc8f3480334695a75393bc8e273d8616b76447aa010e0a2e300e0fc880d346568198aabee561b6e2619d26ed4640cbbb6d1c59588a2ba1c28fc362f70d73e06b2fe1b02138b52021581cad22acc0284d3dd6b432a06476a6e40f7be5de5c228fb6c46e42fe7ac60a4e96c63a6edf662e5167a5ac1bafb575f98e5920b8dd840ac22de770f795f34d53d5b2a0d54bf193a236c2541b7898b040a8790fd805c1ccacede21e0244a472c8a66586493cc983506542260f9ac4b0bdf2d133758ff1f8ef823f45eed92de66b41b49c2e6ae43f4c07eb47179437e9541fba84f838a6b1d4c2aed23c21c443b857ea795227018e2a8cda91ee76104a2fffc7c499fe53b4b');
INSERT INTO public.paddock_sandboxes VALUES ('e49a0ac963f1aa19c772', 'default', 'kept', NULL, 1798703735007, '', 'stopped', 0, '\x01ae0027d0004ecea1ddd5d1af00c00fc06737ee18018f339c82e691902e0a9fda5bdbd76fbd4257f0bf04a2c80f31b5c593456dc61794ca5550cd4e1656b5954af3dfdcf3069a4b3fe7c27d917fc725d6b7b8f592e91ec51feb47cb20d8cd03c6efcdcb42e116c7d858642989c578c3d8ba0685e32be6c8cc87c8144e05700e7200ce37b9599bcca2f2fa9dcd32e2555b446646de89ce5c89a9927b28a1fdb68f8bd0fe4528adc6cda0689f8ec6032d6670aa80d400bf2ccd966db55add2763551da5977a2a829b6ad637f28c8a9376a0326137a2c8e08e0a191433f8a1b865bbc16eaff2667b37bc77b12fa0eed157ec10120b761f14d561a386c63e8c808daca10dba1209a448dafa22a9d8ae0818bbd5bc94921c50a6566d258b0a4d5d57e892eced0874f6d6b85879612440370df0c22f423afc1a9fa849f91e15a13b2f17a11e31eaea990026cb407f47f1d8e58454f20de1d901210bb5251bfb495f871e516d9699ec2b2a25e8513364b00830dd9dd9875e4dc02908c4dccfe6a82959d495991d7862f0f10a7e1547187baeb5a93a64c2fd197bd3ff360edd');
INSERT INTO public.paddock_sandboxes VALUES ('f24fadc228be922d300b', 'default', NULL, NULL, 1798703735104, '', 'stopped', 0, '\x01ae0027d0a09cc61f20c2d0a2fe4822ad7d4c51b3e87f48554903936843988a59b03bc038a6ea519378c0b575ebf04d1dd04891b24cf25c6ddb0ea4a71788c985ceb255831506c2f4dac79a039a1d1d0035c5c5e25eefbd37cd430b46d14bc19ae53d9fe1d15256664dedfc1754809aa683f4cc6c1e6a605b47262a3f821c201fdba922aa4b9a855a33bd885676e3808b041a35861251823c1418fff578a3993786509652235bce751befc3e68d94bc207101bec4b5d1b17e52a9a43370c2fc7a389699250cfa4a4985bc9858e3656345e0eb0fb34d99643e9c6e15b3908c3aa375cb1a375dc61a1cee0b5d28f93936f2cf2f81ed530969023de4c57d27894cf54e0e40f25327e10e04968ac896d0ff77a365f09772ef59b875ed2481d1bc866c1b35cac91141e66b00650f05b38861c9da297d5e1185a90c71630adf59f5899bb3b391eb104497ed0d93d2b426027603e10edf9327601cd37a1d0e6cefe873af23ea1be7cc15705539863d4b9d190dd118ba6ae628f6cc1cba38f84049d6867ae2159d020099068587cb31a979a703cb7926986460cc8788ffafd92dc5e053e30b9b126d376e9c6771dfa36a4298001a42b7523ce7d305520158d32e00c593e105bf2fa2bd3129799c54e6a98bf917c8a4505186d606a399ea0d017ed42c59aa05fd118a93cee288cb6f');
INSERT INTO public.paddock_schema VALUES ('continuations', 1);
INSERT INTO public.paddock_schema VALUES ('seal', 1);
INSERT INTO public.paddock_schema VALUES ('replicas', 1);
INSERT INTO public.paddock_schema VALUES ('audit', 1);
INSERT INTO public.paddock_schema VALUES ('access', 1);
INSERT INTO public.paddock_schema VALUES ('secrets', 1);
INSERT INTO public.paddock_schema VALUES ('inbox', 2);
INSERT INTO public.paddock_schema VALUES ('runs', 1);
INSERT INTO public.paddock_schema VALUES ('tasks', 1);
INSERT INTO public.paddock_schema VALUES ('sandboxes', 1);
INSERT INTO public.paddock_seal VALUES ('\x01ae0027d05b228e45cc701e0648584e090937f9ade6f2a4aa0f852cb1bf8f81da1e592fb23756ed9eab4567c7');
INSERT INTO public.paddock_secrets VALUES ('default', 'TOKEN', '{"domains":["api.example"]}', '\x01ae0027d04da829cc3cd0a69af3943fbc8efce2ffa79244f6804037d81548d6d3ce231013e6ec17b6eaf33706dae2f3ca7998281c68d22723ce22926634fa913113', 1798703734082);
INSERT INTO public.paddock_tenants VALUES ('default', '{"sandboxes":7}');
SELECT pg_catalog.setval('public.paddock_approvals_place_seq', 1, true);
SELECT pg_catalog.setval('public.paddock_tasks_place_seq', 1, false);
ALTER TABLE ONLY public.paddock_approvals
    ADD CONSTRAINT paddock_approvals_id_key UNIQUE (id);
ALTER TABLE ONLY public.paddock_approvals
    ADD CONSTRAINT paddock_approvals_pkey PRIMARY KEY (place);
ALTER TABLE ONLY public.paddock_audit_heads
    ADD CONSTRAINT paddock_audit_heads_pkey PRIMARY KEY (tenant, action);
ALTER TABLE ONLY public.paddock_audit
    ADD CONSTRAINT paddock_audit_pkey PRIMARY KEY (tenant, seq);
ALTER TABLE ONLY public.paddock_continuations
    ADD CONSTRAINT paddock_continuations_pkey PRIMARY KEY (id, number);
ALTER TABLE ONLY public.paddock_deleted_sandboxes
    ADD CONSTRAINT paddock_deleted_sandboxes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.paddock_keys
    ADD CONSTRAINT paddock_keys_hash_key UNIQUE (hash);
ALTER TABLE ONLY public.paddock_keys
    ADD CONSTRAINT paddock_keys_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.paddock_logins
    ADD CONSTRAINT paddock_logins_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY public.paddock_replicas
    ADD CONSTRAINT paddock_replicas_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.paddock_runs
    ADD CONSTRAINT paddock_runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.paddock_sandboxes
    ADD CONSTRAINT paddock_sandboxes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.paddock_sandboxes
    ADD CONSTRAINT paddock_sandboxes_tenant_idempotency_key_key UNIQUE (tenant, idempotency_key);
ALTER TABLE ONLY public.paddock_sandboxes
    ADD CONSTRAINT paddock_sandboxes_tenant_name_key UNIQUE (tenant, name);
ALTER TABLE ONLY public.paddock_schema
    ADD CONSTRAINT paddock_schema_pkey PRIMARY KEY (component);
ALTER TABLE ONLY public.paddock_secrets
    ADD CONSTRAINT paddock_secrets_pkey PRIMARY KEY (tenant, name);
ALTER TABLE ONLY public.paddock_tasks
    ADD CONSTRAINT paddock_tasks_id_key UNIQUE (id);
ALTER TABLE ONLY public.paddock_tasks
    ADD CONSTRAINT paddock_tasks_pkey PRIMARY KEY (place);
ALTER TABLE ONLY public.paddock_tasks
    ADD CONSTRAINT paddock_tasks_tenant_idempotency_key_key UNIQUE (tenant, idempotency_key);
ALTER TABLE ONLY public.paddock_tasks
    ADD CONSTRAINT paddock_tasks_tenant_name_key UNIQUE (tenant, name);
ALTER TABLE ONLY public.paddock_tenants
    ADD CONSTRAINT paddock_tenants_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.paddock_unrecorded
    ADD CONSTRAINT paddock_unrecorded_pkey PRIMARY KEY (approval);
CREATE INDEX paddock_approvals_due ON public.paddock_approvals USING btree (due);
CREATE INDEX paddock_approvals_subject ON public.paddock_approvals USING btree (subject);
CREATE INDEX paddock_approvals_tenant ON public.paddock_approvals USING btree (tenant, place);
CREATE INDEX paddock_audit_action ON public.paddock_audit USING btree (tenant, action, seq);
CREATE INDEX paddock_audit_subject ON public.paddock_audit USING btree (tenant, subject, seq);
CREATE INDEX paddock_continuations_expires ON public.paddock_continuations USING btree (expires);
CREATE INDEX paddock_runs_expires ON public.paddock_runs USING btree (expires);
CREATE INDEX paddock_runs_tenant ON public.paddock_runs USING btree (tenant, waiting);
CREATE INDEX paddock_sandboxes_expires ON public.paddock_sandboxes USING btree (expires);
CREATE INDEX paddock_tasks_tenant ON public.paddock_tasks USING btree (tenant, place);
