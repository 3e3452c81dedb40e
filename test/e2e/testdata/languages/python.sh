mkdir hello-1.dist-info
echo 'def main(): print("python", 6 * 7)' >hello.py
cd hello-1.dist-info
printf 'Metadata-Version: 2.1\nName: hello\nVersion: 1\n' >METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >WHEEL
printf '[console_scripts]\nhello-python = hello:main\n' >entry_points.txt
touch RECORD
cd ..
zip -qr hello-1-py3-none-any.whl hello.py hello-1.dist-info
pip install --no-index ./*.whl >&2
hello-python
