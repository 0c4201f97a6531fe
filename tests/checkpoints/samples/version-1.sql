-- A store of format 1, after a run that changed a file and its mode, made one, and removed a
-- link and a file that was too large to keep.
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE calls (
    id TEXT PRIMARY KEY, run TEXT, scope TEXT, is_edit INTEGER, started INTEGER, seen INTEGER
) WITHOUT ROWID;
CREATE TABLE changes (
    id INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT, path BLOB, before TEXT, after TEXT,
    doubt TEXT, edited INTEGER, stayed INTEGER DEFAULT 0
);
INSERT INTO "changes" VALUES(1,'sample',CAST('/project/large' AS BLOB),'?large 1181701356032060288','','',0,0);
INSERT INTO "changes" VALUES(2,'sample',CAST('/project/link' AS BLOB),'l0000d67e2e944994496c8d8ec76eed0cf9f09679448d','','',0,0);
INSERT INTO "changes" VALUES(3,'sample',CAST('/project/created' AS BLOB),'','f064459134a4054b27a3fc30e1ac81d9b9168dc0561f6','',0,0);
INSERT INTO "changes" VALUES(4,'sample',CAST('/project/changed' AS BLOB),'f075501d09d19c2139a46aebfb577780d123d7396e972','f06447aa7a5359173d05b63cfd682e3c38487f3cb4f7f','',0,0);
CREATE TABLE swept (time REAL, size INTEGER);
INSERT INTO "swept" VALUES(1.79821977925718975068e+09,53248);
CREATE TABLE contents (digest TEXT PRIMARY KEY, data BLOB);
INSERT INTO "contents" VALUES('01d09d19c2139a46aebfb577780d123d7396e972',X'7801CBCF49E1020003D6014A');
INSERT INTO "contents" VALUES('d67e2e944994496c8d8ec76eed0cf9f09679448d',X'78014BCE48CC4B4F4D01000B2C02CB');
INSERT INTO "contents" VALUES('59134a4054b27a3fc30e1ac81d9b9168dc0561f6',X'78014B2E4A4D2C494DE102000E5202E3');
INSERT INTO "contents" VALUES('7aa7a5359173d05b63cfd682e3c38487f3cb4f7f',X'7801CB4B2DE7020003E30155');
CREATE TABLE files (
    folder BLOB, name BLOB, state TEXT, signature INTEGER, inode INTEGER, pinned INTEGER,
    PRIMARY KEY (folder, name)
) WITHOUT ROWID;
INSERT INTO "files" VALUES(CAST('/project' AS BLOB),CAST('changed' AS BLOB),'f06447aa7a5359173d05b63cfd682e3c38487f3cb4f7f',-6324504576515555945,2146540,0);
INSERT INTO "files" VALUES(CAST('/project' AS BLOB),CAST('created' AS BLOB),'f064459134a4054b27a3fc30e1ac81d9b9168dc0561f6',-1189544549015779857,2146550,0);
CREATE TABLE folders (path BLOB PRIMARY KEY, digest INTEGER) WITHOUT ROWID;
INSERT INTO "folders" VALUES(CAST('/project' AS BLOB),2925282100434858085);
CREATE TABLE runs (id TEXT PRIMARY KEY, time REAL, status TEXT) WITHOUT ROWID;
INSERT INTO "runs" VALUES('sample',1.79821977925628781317e+09,'done');
CREATE INDEX pinned_files ON files (folder) WHERE pinned;
CREATE INDEX changes_of_run ON changes (run, path);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('changes',4);
COMMIT;
