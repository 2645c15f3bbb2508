def test_content_security_policy_allows_only_same_origin_scripts(admin):
    assert "script-src 'self';" in admin.http.get("/").headers["Content-Security-Policy"]


def test_files_outside_the_console_are_not_served(admin):
    assert admin.http.get("/console/..%2Fapp.py").status_code == 404
