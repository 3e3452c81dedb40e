echo 'class Hello { public static void main(String[] args) { System.out.println("java " + 6 * 7); } }' >Hello.java
javac Hello.java
java Hello
mvn --version >&2
