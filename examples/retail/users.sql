-- The sandbox lets any user log in without a password.
CREATE USER ana PASSWORD DISABLE;
CREATE USER bo PASSWORD DISABLE;
CREATE USER cy PASSWORD DISABLE;
CREATE ROLE support;
GRANT ROLE support TO bo;
